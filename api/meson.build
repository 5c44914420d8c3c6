api_library = static_library(
  'api',
  'call.c',
  'entry.c',
  'link.c',
  'loader.c',
  'module.c',
  'observer.c',
  'operators.c',
  'state/call.c',
  'state/initial.c',
  'state/pairing.c',
  'state/state.c',
  'values/arguments.c',
  'values/dlpack.c',
  'values/open_values.c',
  'values/print_tensor.c',
  'values/print_value.c',
  'values/tensors.c',
  'values/values.c',
  'vm.c',
  'weights.c',
  c_args: '-DTVMLITE_VERSION="@0@"'.format(meson.project_version()),
  include_directories: root,
)
runtime_parts = [api_library, ops_library, kernels_library, vm_library]
full_parts = runtime_parts + assembler_libraries + formats_libraries
full_parts += static_library('api_full', 'source.c', 'tensor_files.c', include_directories: root)
runtime_parts += static_library('api_runtime', 'no_source.c', include_directories: root)

variants = {
  'tvmlite': {
    'parts': full_parts,
    'dependencies': full_dependencies,
    'description': 'A bytecode VM for tensor programs',
  },
  'tvmlite-runtime': {
    'parts': runtime_parts,
    'dependencies': runtime_dependencies,
    'description': 'tvmlite for .tbc files only, without the assembler and tensor files',
  },
}

public_headers = include_directories('../include')
static_libraries = {}
foreach name, variant : variants
  # One object with its hidden symbols made local, so that even the static library shows only `tl_`.
  merged = custom_target(
    input: variant['parts'],
    output: name + '-merged.o',
    command: [cc.cmd_array(), '-r', '-nostdlib', '-Wl,--whole-archive', '@INPUT@', '-o', '@OUTPUT@'],
  )
  sealed = custom_target(
    input: merged,
    output: name + '.o',
    command: [find_program('objcopy'), '--localize-hidden', '@INPUT@', '@OUTPUT@'],
  )
  static = static_library(name, sealed, dependencies: variant['dependencies'], install: true)
  shared = shared_library(
    name,
    sealed,
    dependencies: variant['dependencies'],
    # nanopb comes as a static library, whose symbols would be exported too.
    # The operators' descriptors are full of pointers, whose relocations pack well.
    link_args: ['-Wl,--exclude-libs,ALL']
    + cc.get_supported_link_arguments('-Wl,-z,pack-relative-relocs'),
    version: meson.project_version(),
    install: true,
  )
  static_libraries += {name: static}
  import('pkgconfig').generate(
    shared,
    description: variant['description'],
    libraries_private: variant['dependencies'],
  )
  meson.override_dependency(
    name,
    declare_dependency(
      include_directories: public_headers,
      link_with: get_option('default_library') == 'static' ? static : shared,
    ),
  )
endforeach

install_headers('../include/tvmlite.h')
