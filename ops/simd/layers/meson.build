simd_sources += files('blocks.c', 'windows.c')
