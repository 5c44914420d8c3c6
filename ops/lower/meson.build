ops_sources += files(
  'attention.c',
  'build.c',
  'channels_last.c',
  'conv.c',
  'layer.c',
  'lowerings.c',
  'pool.c',
  'product.c',
  'recurrence.c',
  'separable.c',
  'stand_in.c',
)
