kernel_sources = []
# Vector code is written once, in files named *_simd.c, and compiled for each instruction set.
simd_sources = []
subdir('attention')
subdir('conv')
subdir('copy')
subdir('fft')
subdir('gemm')
subdir('math')
subdir('pool')
subdir('reduce')
subdir('sort')

instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  avx2_flags = ['-mavx2', '-mfma', '-mf16c']
  instruction_sets += {
    'avx2': avx2_flags,
    'avx512': avx2_flags + ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl'],
  }
endif

simd_libraries = []
foreach name, flags : instruction_sets
  simd_libraries += static_library(
    'simd_' + name,
    simd_sources,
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
