codec_sources = files(
  'media/codecs.c',
  'media/jpeg.c',
  'media/library.c',
  'media/media.c',
  'media/pixels.c',
  'media/png.c',
  'media/sound.c',
)
# Only a wheel's command is linked to these libraries: see media/library.h.
wheel = get_option('wheel')
codec_dependencies = [
  declare_dependency(
    compile_args: '-DCODECS_ARE_LINKED=@0@'.format(wheel.to_int()),
    link_args: wheel ? '-Wl,--no-as-needed' : [],
  ),
  dependency('dl'),
]
foreach name : ['libpng', 'libturbojpeg', 'sndfile']
  codec_dependencies += dependency(name).partial_dependency(compile_args: true, link_args: wheel)
endforeach

cli_sources = codec_sources + files(
  'bench.c',
  'commands.c',
  'comparison.c',
  'inputs/fill.c',
  'inputs/inputs.c',
  'inputs/items.c',
  'inputs/literal.c',
  'inputs/media.c',
  'inputs/recipe.c',
  'inputs/shapes.c',
  'inputs/slots.c',
  'inspect/inspect.c',
  'inspect/profile.c',
  'inspect/shapes.c',
  'links.c',
  'main.c',
  'media/load.c',
  'media/save.c',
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
cli_dependencies = [dependency('libcjson'), dependency('libedit', static: wheel)]
cli_dependencies += codec_dependencies
if wheel
  # libedit's libbsd needs it, which pkg-config does not say.
  cli_dependencies += dependency('libmd', static: true)
endif
install_man('tvmlite.1')
