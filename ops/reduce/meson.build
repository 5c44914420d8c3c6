ops_sources += files('overflow.c', 'reduction.c', 'scan.c')
op_families += ['reduction', 'scan']
