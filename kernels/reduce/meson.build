simd_sources += files('folds_simd.c')
