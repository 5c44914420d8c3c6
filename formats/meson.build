formats_libraries = [
  static_library(
    'formats',
    'npy.c',
    'npz.c',
    'safetensors.c',
    'shards.c',
    'tensor_file.c',
    'tensor_list.c',
    'tvm_params.c',
    'unicode.c',
    override_options: compact,
    include_directories: root,
    dependencies: [dependency('libcjson'), dependency('libzip')],
  ),
]
