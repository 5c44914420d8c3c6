unit_tests += {
  'file': files('file_test.c', 'fixture.c'),
  'saving': files('fixture.c', 'saving_test.c'),
  'tensor_file': files('fixture.c', 'tensor_file_test.c'),
}
