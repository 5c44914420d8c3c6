ops_sources += files(
  'codes.c',
  'create.c',
  'gguf.c',
  'join.c',
  'pad.c',
  'permute.c',
  'repeat.c',
  'require.c',
  'reshape.c',
  'results.c',
  'slice.c',
)
op_families += ['reshape', 'create', 'permute', 'join', 'slice', 'repeat', 'pad']
op_families += ['codes', 'gguf', 'require']
