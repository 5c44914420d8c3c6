ops_sources += files('determinant.c')
op_families += ['determinant']
