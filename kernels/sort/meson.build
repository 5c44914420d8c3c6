kernel_sources += files('order.c')
simd_sources += files('network_simd.c')
