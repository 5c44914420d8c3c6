kernel_sources += files('window.c')
simd_sources += files('sliding_simd.c', 'transforms_simd.c')
