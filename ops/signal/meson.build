ops_sources += files('fourier.c', 'log_sums.c', 'noise.c', 'spectrum.c')
op_families += ['fourier', 'log_sums', 'noise', 'spectrum']
