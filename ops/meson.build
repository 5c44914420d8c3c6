# Each folder adds its sources, and the names of its families: the family `conv` is the array
# `const Op conv_ops[]`.
ops_sources = files('refused.c')
op_families = []

subdir('elementwise')
subdir('reduce')
subdir('sort')
subdir('linalg')
subdir('transform')
subdir('index')
subdir('nn')
subdir('image')
subdir('vision')
subdir('signal')
subdir('sparse')
subdir('qnn')
subdir('quantize')
subdir('tabular')
subdir('lower')

declarations = []
members = []
foreach family : op_families
  declarations += 'extern const Op @0@_ops[];'.format(family)
  members += '@0@_ops,'.format(family)
endforeach
ops_sources += configure_file(
  input: 'table.c.in',
  output: 'table.c',
  configuration: {'DECLARATIONS': '\n'.join(declarations), 'FAMILIES': ' '.join(members)},
)

ops_library = static_library(
  'ops',
  ops_sources,
  include_directories: root,
  dependencies: runtime_dependencies,
)
