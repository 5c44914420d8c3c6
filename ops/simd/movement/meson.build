simd_sources += files('transpose.c')
# One build serves all instruction sets, as its vectors have 16 bytes.
ops_sources += files('squares.c')
