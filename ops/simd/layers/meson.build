simd_sources += files('blocks.c')
