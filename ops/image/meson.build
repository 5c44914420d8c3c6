ops_sources += files(
  'col2im.c',
  'deformable.c',
  'dilation_and_correlation.c',
  'grid_sample.c',
  'interpolation.c',
  'point_sampler.c',
  'resize.c',
  'resize_axes.c',
)
op_families += ['resize', 'resize_axes', 'grid_sample', 'deformable', 'dilation_and_correlation']
op_families += ['col2im']
