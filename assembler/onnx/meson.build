# The family `reshape` is the array `const Translation reshape_translations[]` in operators/reshape.c.
onnx_families = [
  'activation',
  'control',
  'creation',
  'elementwise',
  'indexing',
  'normalisation',
  'old_forms',
  'product',
  'reduction',
  'reshape',
  'sequence',
  'slicing',
]
onnx_families += [
  'domains/contributed',
  'domains/encoders',
  'domains/fused',
  'domains/fused_attention',
  'domains/gates',
  'domains/grouped_attention',
  'domains/learning',
  'domains/maps',
  'domains/svm',
  'domains/trees',
  'layers/attention',
  'layers/convolution',
  'layers/loss',
  'layers/pooling',
  'layers/recurrent',
  'quantized/blocks',
  'quantized/integer',
  'quantized/linear',
  'quantized/qlinear',
  'special/arrangement',
  'special/ngrams',
  'special/packing',
  'special/random',
  'special/signal',
  'special/words',
  'vision/detection',
  'vision/resize',
  'vision/sampling',
]

onnx_sources = files(
  'build.c',
  'defaults.c',
  'entry.c',
  'file/external_files.c',
  'file/model.c',
  'file/sparse.c',
  'file/tensors.c',
  'file/wire.c',
  'graph/cases.c',
  'graph/deferred.c',
  'graph/graph.c',
  'graph/order.c',
  'graph/precision.c',
  'graph/questions.c',
  'graph/remedies.c',
  'graph/standard.c',
  'graph/sub_byte.c',
  'graph/survey.c',
  'graph/symbols.c',
  'graph/ties.c',
  'graph/unread.c',
  'graph/unused_reshapes.c',
  'importer.c',
  'loop.c',
  'node.c',
  'operators/domains/forest.c',
  'operators/domains/lookup.c',
  'operators/layers/heads.c',
  'operators/layers/window.c',
  'operators/quantized/codes.c',
  'operators/quantized/weights.c',
  'properties.c',
  'sequences.c',
  'string_forms.c',
  'text.c',
  'text_files.c',
  'unions.c',
)

declarations = []
members = []
foreach family : onnx_families
  onnx_sources += files('operators' / family + '.c')
  name = family.split('/')[-1]
  declarations += 'extern const Translation @0@_translations[];'.format(name)
  members += '@0@_translations,'.format(name)
endforeach
onnx_sources += configure_file(
  input: 'graph/table.c.in',
  output: 'table.c',
  configuration: {'DECLARATIONS': '\n'.join(declarations), 'FAMILIES': ' '.join(members)},
)

assembler_libraries += static_library(
  'onnx',
  onnx_sources,
  override_options: compact,
  include_directories: root,
  dependencies: full_dependencies,
)
