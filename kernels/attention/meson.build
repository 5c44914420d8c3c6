kernel_sources += files('attention.c', 'blocks.c', 'decoding.c', 'definition.c', 'rows.c', 'tuned.c')
simd_sources += files('scores_simd.c')
