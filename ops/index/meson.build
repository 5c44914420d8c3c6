ops_sources += files('coordinates.c', 'gather.c', 'grouped.c', 'mask.c', 'offsets.c', 'scatter.c')
op_families += ['gather', 'scatter', 'coordinates', 'mask', 'grouped']
