kernel_sources += files('classes.c', 'suppress.c')
simd_sources += files('overlaps_simd.c')
