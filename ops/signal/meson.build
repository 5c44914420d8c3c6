ops_sources += files('fourier.c', 'noise.c', 'spectrum.c')
op_families += ['fourier', 'noise', 'spectrum']
