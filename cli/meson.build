cli_sources = files(
  'bench.c',
  'commands.c',
  'comparison.c',
  'inputs/fill.c',
  'inputs/inputs.c',
  'inputs/items.c',
  'inputs/literal.c',
  'inputs/shapes.c',
  'inputs/slots.c',
  'inspect/inspect.c',
  'inspect/profile.c',
  'inspect/shapes.c',
  'links.c',
  'main.c',
  'options.c',
  'outputs.c',
  'repl/compiled.c',
  'repl/complete.c',
  'repl/compose.c',
  'repl/directives.c',
  'repl/editor.c',
  'repl/evaluate.c',
  'repl/files.c',
  'repl/repl.c',
  'repl/scan.c',
  'repl/scope.c',
  'results.c',
  'session.c',
  'terminal.c',
  'top.c',
  'trial.c',
)
cli_dependencies = [dependency('libcjson'), dependency('libedit', static: get_option('static_libedit'))]
if get_option('static_libedit')
  # libedit's libbsd needs it, which pkg-config does not say.
  cli_dependencies += dependency('libmd', static: true)
endif
install_man('tvmlite.1')
