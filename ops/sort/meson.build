ops_sources += files('ngrams.c', 'search.c', 'sort.c')
op_families += ['ngrams', 'search', 'sort']
