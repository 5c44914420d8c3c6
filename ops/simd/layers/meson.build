simd_sources += files('blocks.c', 'butterflies.c', 'windows.c')
