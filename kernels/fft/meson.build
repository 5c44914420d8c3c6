simd_sources += files('butterflies_simd.c')
