kernel_sources = []
# Vector code is written once, in files named *_simd.c, and compiled for each instruction set.
simd_sources = []
avx2_flags = ['-mavx2', '-mfma', '-mf16c']
avx512_flags = avx2_flags + ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl']
extension_builds = {}

subdir('attention')
subdir('conv')
subdir('copy')
subdir('fft')
subdir('gemm')
subdir('math')
subdir('pool')
subdir('reduce')
subdir('resample')
subdir('sort')

builds = {'baseline': [simd_sources, []]}
if host_machine.cpu_family() == 'x86_64'
  builds += {'avx2': [simd_sources, avx2_flags], 'avx512': [simd_sources, avx512_flags]}
endif

simd_libraries = []
foreach name, build : builds + extension_builds
  simd_libraries += static_library(
    'simd_' + name,
    build[0],
    c_args: build[1] + ['-DSIMD_NAME=' + name],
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
