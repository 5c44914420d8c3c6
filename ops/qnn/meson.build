ops_sources += files(
  'activation.c',
  'arithmetic.c',
  'blocks.c',
  'bytes.c',
  'conversion.c',
  'layer.c',
  'linear.c',
  'quantization.c',
)
op_families += ['qnn_conversion', 'qnn_arithmetic', 'qnn_activation', 'qnn_layer']
op_families += ['qnn_linear', 'qnn_blocks']
