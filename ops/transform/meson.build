ops_sources += files(
  'arguments.c',
  'create.c',
  'join.c',
  'pad.c',
  'permute.c',
  'repeat.c',
  'reshape.c',
  'slice.c',
)
op_families += ['reshape', 'create', 'permute', 'join', 'slice', 'repeat', 'pad']
