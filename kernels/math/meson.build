simd_sources += files('cells_simd.c', 'chain_simd.c', 'loops_simd.c', 'quantized_simd.c', 'rows_simd.c')
