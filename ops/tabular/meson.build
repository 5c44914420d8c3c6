ops_sources += files('scores.c', 'svm.c', 'trees.c')
op_families += ['scores', 'svm', 'trees']
