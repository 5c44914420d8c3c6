// Inputs that have initializers. Folding one as a constant is what makes shapes known and patterns
// match, so @main does, and the graph is translated again with them as parameters.
#pragma once

#include "assembler/onnx/graph/graph.h"

// Fills the program's `defaults`, once @main is translated. Text can hold no weights and so has no
// use for two functions: there the second replaces @main, with only the weights as parameters.
bool translate_defaults(Importer *importer, Reader *reader);
