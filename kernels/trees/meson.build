kernel_sources += files('descent.c', 'forest.c', 'packing.c')
