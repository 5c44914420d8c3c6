ops_sources += files(
  'create.c',
  'join.c',
  'pad.c',
  'permute.c',
  'repeat.c',
  'reshape.c',
  'results.c',
  'slice.c',
)
op_families += ['reshape', 'create', 'permute', 'join', 'slice', 'repeat', 'pad']
