kernel_sources += files('argmax.c', 'byte_means.c', 'pool.c', 'sliding_pool.c')
simd_sources += files('pool_loops_simd.c')
