project(
  'tvmlite',
  'c',
  version: '0.2.0',
  license: 'Apache-2.0',
  meson_version: '>= 1.0',
  # Without dpkg-dev, Meson would choose lib64, where Debian's linker and pkg-config do not look.
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=2', 'libdir=lib'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  # Fused multiply-adds are asked for by name, so that every compiler rounds alike.
  '-ffp-contract=off',
  '-fno-math-errno',
  '-fno-trapping-math',
  # Only the `omp simd` hint; there is no OpenMP runtime.
  '-fopenmp-simd',
  # Clang warns where it cannot take that hint.
  cc.get_supported_arguments('-Wno-pass-failed'),
  '-fvisibility=hidden',
  '-Wshadow',
  '-Wvla',
  '-Wno-missing-field-initializers',
  language: 'c',
)
if get_option('fuzzers')
  # Edge counters only: tracing comparisons would make this build too slow for the other tests.
  add_project_arguments('-fsanitize-coverage=inline-8bit-counters,pc-table', language: 'c')
endif

# All that is missing is named at once, since pip shows only the end of a failed build.
missing = []
if not find_program('pkg-config', 'pkgconf', required: false).found()
  missing += 'pkg-config'
endif
foreach name, package : {
  'libcjson': 'libcjson-dev',
  'libedit': 'libedit-dev',
  'libffi': 'libffi-dev',
  'libpng': 'libpng-dev',
  'libturbojpeg': 'libturbojpeg0-dev',
  'libxxhash': 'libxxhash-dev',
  'libzip': 'libzip-dev',
  'sleef': 'libsleef-dev',
  'sndfile': 'libsndfile1-dev',
}
  if not dependency(name, required: false).found()
    missing += package
  endif
endforeach
foreach header, package : {'dlpack/dlpack.h': 'libdlpack-dev', 'pb_decode.h': 'libnanopb-dev'}
  if not cc.has_header(header)
    missing += package
  endif
endforeach
if get_option('python') != ''
  # Under pip, meson-python names the interpreter in a machine file, which takes precedence.
  python = import('python').find_installation(get_option('python'), pure: false)
  if not import('fs').exists(python.get_path('include') / 'Python.h')
    missing += 'python3-dev'
  endif
endif
if missing.length() > 0
  error('tvmlite needs packages that are missing. On Debian or Ubuntu: apt install', ' '.join(missing))
endif

root = include_directories('.')
runtime_dependencies = [
  cc.find_library('m'),
  dependency('dl'),
  dependency('threads'),
  dependency('libffi'),
  dependency('libxxhash'),
  dependency('sleef'),
]
full_dependencies = runtime_dependencies + [
  dependency('libcjson'),
  dependency('libzip'),
  cc.find_library('protobuf-nanopb'),
]

# For code that only runs while a program is loaded: -O3 makes it a fifth larger, for little gain.
compact = get_option('optimization') == '3' ? ['optimization=2'] : []

subdir('vm')
subdir('kernels')
subdir('ops')
subdir('formats')
subdir('assembler')
subdir('api')
subdir('cli')

# Declared here, so that it lands at the top of the build folder.
command = executable(
  'tvmlite',
  cli_sources,
  include_directories: root,
  link_with: static_libraries['tvmlite'],
  dependencies: cli_dependencies,
  install: true,
)

if get_option('python') != ''
  subdir('python')
endif

if get_option('tests') and not meson.is_subproject()
  subdir('examples')
  subdir('tests')
endif
