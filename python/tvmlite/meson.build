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
  'py.typed',
]
python.install_sources(package_files, subdir: 'tvmlite')

# With these beside the extension, the package can be imported from the build folder.
foreach name : package_files
  import('fs').copyfile(name)
endforeach
