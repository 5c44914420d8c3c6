ops_sources += files(
  'activation.c',
  'arithmetic.c',
  'cast.c',
  'channel.c',
  'checked.c',
  'fixed_point.c',
  'formula.c',
  'function.c',
  'identity.c',
  'logic.c',
  'operation.c',
)
op_families += [
  'activation',
  'arithmetic',
  'cast',
  'checked',
  'fixed_point',
  'function',
  'identity',
  'logic',
]
