# Older versions of Meson name the file after one interpreter, and are not used for wheels.
abi3 = meson.version().version_compare('>= 1.3') ? {'limited_api': '3.11'} : {}
python.extension_module(
  '_native',
  native_sources,
  include_directories: public_headers,
  dependencies: [python.dependency().as_system(), numpy],
  link_with: static_libraries['tvmlite'],
  # The extension's copy of the library stays its own, whatever else the process has loaded.
  link_args: '-Wl,--exclude-libs,ALL',
  subdir: 'tvmlite',
  install: true,
  install_tag: 'python-runtime',
  kwargs: abi3,
)

custom_target(
  input: command,
  output: '_command',
  command: ['cp', '@INPUT@', '@OUTPUT@'],
  install: true,
  install_dir: python.get_install_dir() / 'tvmlite',
  install_tag: 'python-runtime',
)

package_files = [
  '__init__.py',
  '_errors.py',
  '_loading.py',
  '_module.py',
  '_native.pyi',
  '_results.py',
  '_state.py',
  '_strings.py',
  '_values.py',
  'backend.py',
  'py.typed',
]
python.install_sources(package_files, subdir: 'tvmlite')

# With these beside the extension, the package can be imported from the build folder.
foreach name : package_files
  import('fs').copyfile(name)
endforeach

python.install_sources(
  'onnxruntime/__init__.py',
  'onnxruntime/__main__.py',
  'onnxruntime/_allocators.py',
  'onnxruntime/_binding.py',
  'onnxruntime/_install.py',
  'onnxruntime/_model.py',
  'onnxruntime/_options.py',
  'onnxruntime/_path/__init__.py',
  'onnxruntime/_path/onnxruntime.py',
  'onnxruntime/_runtime.py',
  'onnxruntime/_session.py',
  'onnxruntime/_status.py',
  'onnxruntime/_types.py',
  'onnxruntime/_value.py',
  'onnxruntime/backend.py',
  'onnxruntime/capi/__init__.py',
  'onnxruntime/capi/_pybind_state.py',
  'onnxruntime/capi/onnxruntime_inference_collection.py',
  'onnxruntime/capi/onnxruntime_pybind11_state.py',
  'onnxruntime/transformers/__init__.py',
  'onnxruntime/transformers/io_binding_helper.py',
  subdir: 'tvmlite',
  preserve_path: true,
)

# Meson copies no file into a folder below this one.
custom_target(
  output: 'onnxruntime',
  command: ['ln', '-sfn', meson.current_source_dir() / 'onnxruntime', '@OUTPUT@'],
  build_by_default: true,
)
