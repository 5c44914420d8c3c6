ops_sources += files(
  'activation.c',
  'arithmetic.c',
  'bytes.c',
  'conversion.c',
  'layer.c',
  'quantization.c',
)
op_families += ['qnn_conversion', 'qnn_arithmetic', 'qnn_activation', 'qnn_layer']
