#include "assembler/onnx/graph/remedies.h"

#include <string.h>

static const char TRAINS[] = "is for training: export the model for inference";
static const char READS_TEXT[] =
    "works on text: tokenise outside the model, and export the part that takes the tokens";
static const char SEARCHES[] =
    "generates text around a decoder: export the decoder alone, and call it for each token";
static const char DECODES[] = "decodes a file: export the model to take the pixels or samples, "
                              "which the command reads from PNG, JPEG and sound files";

// The first prefix that matches counts.
static const struct {
    const char *prefix;
    const char *remedy;
} REMEDIES[] = {
    {"ai.onnx.preview.training.", TRAINS},
    {"ai.onnx.training.", TRAINS},
    {"RegexFullMatch", READS_TEXT},
    {"com.microsoft.Tokenizer", READS_TEXT},
    {"ImageDecoder", DECODES},
    {"ai.onnx.contrib.DecodeImage", DECODES},
    {"ai.onnx.contrib.AudioDecoder", DECODES},
    {"com.microsoft.extensions.DecodeImage", DECODES},
    {"ai.onnx.contrib.", "is from onnxruntime-extensions: export the model without its "
                         "tokeniser, or other processing, and do that outside"},
    {"com.microsoft.BeamSearch", SEARCHES},
    {"com.microsoft.GreedySearch", SEARCHES},
    {"com.microsoft.Sampling", SEARCHES},
    {"com.microsoft.WhisperBeamSearch", SEARCHES},
    {"com.microsoft.nchwc.", "has its weights laid out for one processor: use the original "
                             "model, or have ONNX Runtime save it at ORT_ENABLE_EXTENDED"},
    {"com.microsoft.EPContext",
     "holds code that was compiled for one device: use the original model"},
    {"org.pytorch.aten.", "calls PyTorch: export without the ATen fallback"},
    {"ATen", "calls PyTorch: export without the ATen fallback"},
};

const char *operator_remedy(const char *name) {
    for (size_t i = 0; i < sizeof REMEDIES / sizeof *REMEDIES; i++) {
        if (strncmp(name, REMEDIES[i].prefix, strlen(REMEDIES[i].prefix)) == 0) {
            return REMEDIES[i].remedy;
        }
    }
    return strstr(name, " of opset ")
               ? "is not read in that opset: convert the model with onnx.version_converter"
               : NULL;
}
