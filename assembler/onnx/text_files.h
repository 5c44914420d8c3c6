// Saves an imported model's text and weights, without harming any other file.
#pragma once

#include "formats/tensor_list.h"

typedef struct ImportedFiles {
    const char *text_path;
    const Text *text;
    const char *weights_path;
    const NamedTensor *weights;
    size_t weight_count;
} ImportedFiles;

// Writes both files or neither. Fails rather than replace the model, its external data, or a
// .safetensors file that is not an earlier import's.
bool save_imported(Reader *model, const ImportedFiles *files);
