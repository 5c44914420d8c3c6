kernel_sources += files('combiners.c')
simd_sources += files(
  'arithmetic_chain_simd.c',
  'elementwise_loops_simd.c',
  'quantized_loops_simd.c',
  'rnn_cells_simd.c',
)
