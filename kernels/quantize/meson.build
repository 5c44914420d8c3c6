kernel_sources += files('encode.c')
simd_sources += files('tile_simd.c')
