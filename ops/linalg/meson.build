ops_sources += files('elimination.c')
op_families += ['elimination']
