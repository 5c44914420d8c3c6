kernel_sources += files('argmax.c', 'pool.c', 'sliding_pool.c')
simd_sources += files('pool_loops_simd.c')
