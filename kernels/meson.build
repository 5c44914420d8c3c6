kernel_sources = []
# Vector code is written once, in files named *_simd.c, and compiled for each instruction set.
simd_sources = []
# Haswell has AVX2 and no PREFETCHW, but passes over that instruction.
avx2_flags = ['-mavx2', '-mfma', '-mf16c', '-mprfchw']
avx512_flags = avx2_flags + ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl']
extension_builds = {}

subdir('attention')
subdir('boxes')
subdir('conv')
subdir('copy')
subdir('fft')
subdir('gemm')
subdir('math')
subdir('pool')
subdir('quantize')
subdir('reduce')
subdir('resample')
subdir('sort')
subdir('svm')
subdir('trees')

builds = {'baseline': [simd_sources, []]}
if host_machine.cpu_family() == 'x86_64'
  builds += {'avx2': [simd_sources, avx2_flags], 'avx512': [simd_sources, avx512_flags]}
endif

simd_libraries = []
foreach name, build : builds + extension_builds
  flags = build[1]
  if get_option('simde')
    # An extension's flag gives way to its macro, which is defined once SIMDe has been read.
    flags = []
    macros = {}
    foreach flag : build[1]
      if flag.startswith('-mavx') and flag not in avx2_flags
        macros += {'__@0@__'.format(flag.substring(2).to_upper()): 1}
      else
        flags += flag
      endif
    endforeach
    if macros != {}
      configure_file(output: name + '_macros.h', configuration: macros)
      flags += ['-include', meson.project_source_root() / 'tests/simde/intrinsics.h']
      flags += ['-include', meson.current_build_dir() / name + '_macros.h', '-Wno-psabi']
    endif
  endif
  simd_libraries += static_library(
    'simd_' + name,
    build[0],
    c_args: flags + ['-DSIMD_NAME=' + name],
    include_directories: root,
    dependencies: runtime_dependencies,
  )
endforeach

kernels_library = static_library(
  'kernels',
  kernel_sources,
  include_directories: root,
  link_whole: simd_libraries,
  dependencies: runtime_dependencies,
)
