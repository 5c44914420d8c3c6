ops_sources += files('reduction.c', 'scan.c')
op_families += ['reduction', 'scan']
