kernel_sources += files('arg_reduce.c', 'group_norm.c', 'reduce.c', 'row_program.c', 'scan.c')
simd_sources += files('normalise_rows_simd.c', 'reduce_loops_simd.c')
