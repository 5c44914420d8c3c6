foreach name : ['call', 'callback', 'dlpack', 'guest', 'hook', 'in_place', 'limits', 'memory', 'misuse', 'open', 'packing', 'quantize', 'state', 'value', 'view', 'weights']
  unit_tests += {'api_' + name: files(name + '_test.c', 'host.c')}
endforeach
