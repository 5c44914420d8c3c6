kernel_sources += files('coupling.c', 'svm.c')
simd_sources += files('similarities_simd.c')
