kernel_sources += files('separable.c')
