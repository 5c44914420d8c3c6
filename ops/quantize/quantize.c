// Weights are quantised in rounds. Each takes a share of them, and changes the module only once
// nothing can fail, so that floats are freed as the work goes on and a failure loses nothing.
#include "ops/quantize/quantize.h"

#include "kernels/quantize/columns.h"
#include "ops/quantize/rewrite.h"
#include "vm/bytecode/verify.h"

enum { SHARES = 8, SMALLEST_SHARE = 16 << 20 }; // bytes

// In elements. Tables of positions and the like are smaller, and need their precision.
enum { SMALLEST_WEIGHT = 1 << 12, SMALLEST_TABLE = 1 << 20, SHORTEST_SIDE = 16 };

// The best block for the bits, or a smaller one if much of a row would be padding.
static int choose_block_size(int bits, int64_t length) {
    int size = bits == 8 ? LARGEST_BLOCK : 32;
    while (size > SMALLEST_BLOCK && round_up(length, size) - length > length / 8) {
        size /= 2;
    }
    return size;
}

static bool is_worth_quantizing(const Weight *weight, const Tensor *floats) {
    return (weight->is_needed[0] || weight->is_needed[1]) && !weight->is_pinned &&
           floats->count >= (weight->is_multiplied ? SMALLEST_WEIGHT : SMALLEST_TABLE) &&
           min_int(matrix_size(floats, false), matrix_size(floats, true)) >= SHORTEST_SIDE;
}

// A language model's last product, which is tied to its table or gives far more than it takes. Its
// data has outliers, and no later layer averages its errors out.
static bool scores_vocabulary(const Weight *weight, const Tensor *floats) {
    enum { WIDENING = 16 };
    int64_t rows = matrix_size(floats, weight->is_needed[1]);
    return weight->is_multiplied && (weight->is_table || (floats->count >= SMALLEST_TABLE &&
                                                          rows / WIDENING >= floats->count / rows));
}

// Replaces the scales with float16 ones if those are equal.
static bool narrow_scales(Context *context, TensorObject **scales) {
    const Tensor *wide = &(*scales)->tensor;
    TensorObject *narrow = tensor_create(context, DTYPE_FLOAT16, wide->rank, wide->dims);
    if (!narrow) {
        return false;
    }
    const float *values = wide->data;
    uint16_t *halves = narrow->tensor.data;
    dtype_convert(halves, DTYPE_FLOAT16, values, DTYPE_FLOAT32, (size_t)wide->count);
    bool are_equal = true;
    for (int64_t i = 0; are_equal && i < wide->count; i++) {
        are_equal = float16_to_float(halves[i]) == values[i];
    }
    tensor_release(are_equal ? *scales : narrow);
    *scales = are_equal ? narrow : *scales;
    return true;
}

// Gives the weight centres and spreads, if it has columns that need them.
static bool standardise(Context *context, BlockEncoding *encoding, TensorObject **parts) {
    for (int i = CENTRES; i < ALL_PARTS; i++) {
        parts[i] = tensor_create(context, DTYPE_FLOAT32, 1, &encoding->length);
        if (!parts[i]) {
            return false;
        }
    }
    BlockEncoding standardised = *encoding;
    standardised.centres = parts[CENTRES]->tensor.data;
    standardised.spreads = parts[SPREADS]->tensor.data;
    bool is_needed;
    bool done = measure_columns(context, &standardised, &is_needed);
    *encoding = is_needed ? standardised : *encoding;
    return done;
}

// Adds the weight's parts to the module, unless it turns out not to fit.
static bool add_parts(Module *module, Weight *weight, bool is_transposed) {
    Context *context = module->arena.context;
    const Tensor *floats = &module->constants.items[weight->constant]->tensor;
    int64_t rows = matrix_size(floats, is_transposed);
    int64_t length = matrix_size(floats, !is_transposed);
    int size = choose_block_size(weight->bits, length);
    int64_t dims[] = {rows, ceil_divide(length, size), size * weight->bits / 8};
    BlockEncoding encoding = {floats->data, floats->dtype, is_transposed, rows,
                              length,       weight->bits,  size};
    TensorObject *parts[ALL_PARTS] = {0};
    bool done = weight->has_int8_data || standardise(context, &encoding, parts);
    for (int i = 0; done && i < BLOCK_PARTS; i++) {
        parts[i] = tensor_create(context, i == SCALES ? DTYPE_FLOAT32 : DTYPE_UINT8,
                                 2 + (i == CODES), dims);
        done = parts[i];
    }
    if (done) {
        encoding.codes = parts[CODES]->tensor.data;
        encoding.scales = parts[SCALES]->tensor.data;
        encoding.zeros = parts[ZEROS]->tensor.data;
        done = encode_blocks(context, &encoding, &weight->is_quantized) &&
               (!weight->is_quantized || narrow_scales(context, &parts[SCALES]));
    }
    weight->is_standardised[is_transposed] = encoding.centres;
    weight->codes[is_transposed] = (uint32_t)module->constants.count;
    for (int i = 0; i < ALL_PARTS; i++) {
        bool is_kept = weight->is_quantized && (i < BLOCK_PARTS || encoding.centres);
        done = done && (!is_kept || module_add_constant(module, parts[i], &(uint32_t){0}));
        tensor_release(parts[i]);
    }
    return done;
}

static bool encode_share(Survey *survey, int bits, size_t share, size_t *next) {
    Module *module = survey->module;
    bool done = true;
    for (size_t taken = 0; done && taken < share && *next < survey->weight_count; ++*next) {
        Weight *weight = &survey->weights[*next];
        const Tensor *floats = &module->constants.items[*next]->tensor;
        if (is_worth_quantizing(weight, floats)) {
            weight->has_int8_data = !scores_vocabulary(weight, floats);
            weight->bits = weight->has_int8_data ? bits : 8;
            module->arena.context = survey->arena.context;
            weight->is_quantized = true;
            for (int side = 0; done && weight->is_quantized && side < 2; side++) {
                done = !weight->is_needed[side] || add_parts(module, weight, side);
            }
            taken += tensor_bytes(floats);
        }
    }
    return done;
}

static bool commit(Survey *survey) {
    Module *module = survey->module;
    Function *functions = arena_new(&survey->arena, module->functions.count, sizeof *functions);
    TensorObject *placeholder =
        functions ? tensor_create(survey->arena.context, DTYPE_FLOAT32, 1, (int64_t[]){0}) : NULL;
    bool done = placeholder;
    for (uint32_t i = 0; done && i < module->functions.count; i++) {
        done = quantize_function(survey, i, &functions[i]);
    }
    if (done) {
        memcpy(module->functions.items, functions, module->functions.count * sizeof *functions);
        module->is_verified = false;
    }
    for (size_t i = 0; done && i < survey->weight_count; i++) {
        if (survey->weights[i].is_quantized) {
            TensorObject *floats = module->constants.items[i];
            module->constants.items[i] = object_retain(&placeholder->object);
            tensor_release(floats);
        }
    }
    tensor_release(placeholder);
    return done;
}

// Quantises a share of the constants from `*next` on.
static bool quantize_round(Context *context, Module *module, int bits, size_t share, size_t *next) {
    size_t count = module->constants.count;
    Survey survey = {module, {.context = context}};
    bool done = survey_weights(&survey) && encode_share(&survey, bits, share, next) &&
                (module->constants.count == count || commit(&survey));
    while (!done && module->constants.count > count) {
        tensor_release(module->constants.items[--module->constants.count]);
    }
    arena_release(&survey.arena);
    return done;
}

bool module_quantize(Context *context, Module *module, int bits) {
    size_t count = module->constants.count;
    size_t share = SMALLEST_SHARE;
    for (size_t i = 0; i < count; i++) {
        share += tensor_bytes(&module->constants.items[i]->tensor) / SHARES;
    }
    heap_set_caching(context->heap, false);
    bool done = true;
    for (size_t next = 0; done && next < count;) {
        done = quantize_round(context, module, bits, share, &next);
    }
    return (done && (module->is_verified || module_verify(context, module))) ||
           fail_within(context, "while quantising the weights");
}
