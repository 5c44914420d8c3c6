unit_tests += {'operator': files('operator_test.c', 'trial.c')}
unit_tests += {'vector_math': files('vector_math_test.c')}
unit_tests += {'sparse_product': files('sparse_product_test.c')}
