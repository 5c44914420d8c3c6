kernel_sources += files('fft.c')
simd_sources += files('butterflies_simd.c')
