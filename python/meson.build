ask_numpy = run_command(python, '-c', 'import numpy; print(numpy.get_include())', check: true)
# `include_directories` refuses a virtual environment that is inside the checkout.
numpy = declare_dependency(compile_args: '-isystem' + ask_numpy.stdout().strip())
native_sources = files(
  'native/caller.c',
  'native/describe.c',
  'native/dlpack.c',
  'native/native.c',
  'native/program.c',
  'native/records.c',
  'native/stateful.c',
  'native/tensors.c',
)
subdir('tvmlite')
python.install_sources('_tvmlite_launcher.py')
