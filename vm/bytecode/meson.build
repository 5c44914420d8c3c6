vm_sources += files(
  'disassemble.c',
  'dot.c',
  'input_shapes.c',
  'module.c',
  'opcode.c',
  'properties.c',
  'results.c',
  'verifier/structure.c',
  'verifier/tables.c',
  'verifier/typing.c',
  'verifier/verifier.c',
)
