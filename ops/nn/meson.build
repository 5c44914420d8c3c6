ops_sources += files(
  'attention.c',
  'einsum.c',
  'kv_cache.c',
  'loss.c',
  'normalisation.c',
  'pooling/argmax_pool.c',
  'pooling/gradient.c',
  'pooling/pool.c',
  'product.c',
  'recurrent/cell.c',
  'recurrent/linear_attention.c',
  'recurrent/recurrence.c',
  'recurrent/steps.c',
  'rotary.c',
  'softmax.c',
  'window/conv.c',
  'window/conv_compute.c',
  'window/gradient.c',
  'window/layout.c',
  'window/window.c',
)
op_families += ['product', 'einsum', 'attention', 'rotary', 'conv', 'pool', 'argmax_pool', 'gradient']
op_families += ['recurrence', 'linear_attention', 'kv_cache']
op_families += ['pool_gradient', 'loss', 'normalisation', 'softmax']
