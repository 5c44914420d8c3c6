ops_sources += files('hash.c', 'lookup.c', 'scores.c', 'strings.c', 'svm.c', 'trees.c', 'words.c')
op_families += ['hash', 'lookup', 'scores', 'strings', 'svm', 'trees', 'words']
