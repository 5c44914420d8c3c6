simd_sources += files('attention.c', 'gemm.c', 'sliding.c', 'winograd.c')
