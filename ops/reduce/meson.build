ops_sources += files(
  'determinant.c',
  'fold.c',
  'formula.c',
  'loss.c',
  'normalisation.c',
  'position.c',
  'reduction.c',
  'scan.c',
  'softmax.c',
  'sort/search.c',
  'sort/sort.c',
)
op_families += ['determinant', 'loss', 'normalisation', 'reduction', 'scan', 'search', 'softmax', 'sort']
