targets = {}
foreach name : ['text', 'bytecode', 'onnx']
  targets += {name: {'source': name + '.c', 'defines': []}}
endforeach
foreach format : ['npy', 'npz', 'safetensors', 'tvm_params']
  defines = ['-DRECOGNISE=' + format + '_recognise', '-DREAD=' + format + '_read']
  targets += {format: {'source': 'tensor_file.c', 'defines': defines}}
endforeach

targets += {'media': {'source': ['media.c', codec_sources], 'defines': []}}

# Every build compiles the targets, so that they keep up with the code. Only linking needs libFuzzer.
harness = static_library('harness', 'harness.c', include_directories: root)
foreach name, target : targets
  code = static_library(
    name,
    target['source'],
    c_args: target['defines'],
    include_directories: root,
    dependencies: codec_dependencies,
  )
  if get_option('fuzzers')
    executable(
      'fuzz_' + name,
      link_whole: code,
      link_with: [harness, test_tools, full_parts],
      link_args: '-fsanitize=fuzzer',
      dependencies: full_dependencies,
    )
  endif
endforeach
