simd_sources += files('attention.c', 'balance.c', 'gemm.c', 'paired.c', 'sliding.c', 'winograd.c')
