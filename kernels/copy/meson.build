kernel_sources += files('strided.c', 'transpose.c')
simd_sources += files('strips_simd.c')
