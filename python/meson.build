# Under pip, meson-python names the interpreter in a machine file, which takes precedence.
python = import('python').find_installation(get_option('python'), pure: false)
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
