ops_sources += files('lookup.c', 'scores.c', 'strings.c', 'svm.c', 'trees.c')
op_families += ['lookup', 'scores', 'strings', 'svm', 'trees']
