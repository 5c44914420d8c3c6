ops_sources += files(
  'attention.c',
  'einsum.c',
  'gemm.c',
  'pairs.c',
  'pooling/argmax_pool.c',
  'pooling/pool.c',
  'pooling/pool_compute.c',
  'product.c',
  'recurrent/cell.c',
  'recurrent/linear_attention.c',
  'recurrent/recurrence.c',
  'recurrent/steps.c',
  'rotary.c',
  'window/conv.c',
  'window/conv_compute.c',
  'window/correlation.c',
  'window/gradient.c',
  'window/layout.c',
  'window/window.c',
)
op_families += ['product', 'einsum', 'attention', 'rotary', 'conv', 'pool', 'argmax_pool', 'gradient']
op_families += ['recurrence', 'linear_attention']
