kernel_sources += files('attention.c', 'blocks.c', 'definition.c')
simd_sources += files('scores_simd.c')
