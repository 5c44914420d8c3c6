simd_sources += files('scores_simd.c')
