unit_tests += {'thread_pool': files('thread_pool_test.c')}
