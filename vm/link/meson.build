vm_sources += files('merge.c', 'signature.c', 'thunk.c')
