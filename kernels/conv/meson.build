kernel_sources += files(
  'depthwise.c',
  'direct.c',
  'planar.c',
  'reference.c',
  'separable.c',
  'transposed.c',
  'window.c',
  'winograd/accuracy.c',
  'winograd/bytes.c',
  'winograd/filters.c',
  'winograd/grid.c',
  'winograd/tiles.c',
  'winograd/winograd.c',
)
simd_sources += files(
  'depthwise_row_simd.c',
  'overlap_simd.c',
  'winograd/bytes_simd.c',
  'winograd/magnitudes_simd.c',
  'winograd/transforms_simd.c',
)
