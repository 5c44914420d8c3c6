simd_sources += files('folds.c', 'network.c')
