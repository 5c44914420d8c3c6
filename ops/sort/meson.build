ops_sources += files('search.c', 'sort.c')
op_families += ['search', 'sort']
