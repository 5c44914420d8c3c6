kernel_sources += files(
  'blocks.c',
  'byte_gemv.c',
  'bytes.c',
  'floors.c',
  'gemm.c',
  'job.c',
  'microkernel.c',
  'microkernels/rows.c',
  'patches.c',
  'reference.c',
  'scaled_weights.c',
  'sparsity.c',
  'weights.c',
)
simd_sources += files('epilogue_simd.c', 'prologue_simd.c', 'quantize_simd.c')
foreach format : ['float32', 'narrow', 'float16', 'bfloat16', 'float64', 'int8', 'int32', 'int64', 'blocks']
  simd_sources += files('microkernels' / format + '_simd.c')
endforeach

# A microkernel that needs an extension is a build of its own: its file, and its flags.
if host_machine.cpu_family() == 'x86_64'
  vnni = files('microkernels/vnni.c')
  extension_builds += {
    'avxvnni': [vnni, avx2_flags + '-mavxvnni'],
    'avx512vnni': [vnni, avx512_flags + '-mavx512vnni'],
  }
elif host_machine.cpu_family() == 'aarch64'
  extension_builds += {'dotprod': [files('microkernels/sdot.c'), ['-march=armv8.2-a+dotprod']]}
endif
