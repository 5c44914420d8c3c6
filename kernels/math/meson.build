kernel_sources += files('combiners.c', 'linear_quantization.c', 'post_transform.c')
simd_sources += files(
  'arithmetic_chain_simd.c',
  'byte_loops_simd.c',
  'elementwise_loops_simd.c',
  'linear_quantization_simd.c',
  'quantized_loops_simd.c',
  'rnn_cells_simd.c',
  'scalar_division_simd.c',
)
