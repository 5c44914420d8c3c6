ops_sources += files('quantize.c', 'rewrite.c', 'survey.c')
