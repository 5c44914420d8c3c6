kernel_sources += files('columns.c', 'encode.c')
simd_sources += files('tile_simd.c')
