simd_sources += files('blocks_simd.c', 'tiles_simd.c')
