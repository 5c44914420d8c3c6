// A module that is saved after planning holds the weights that it was given, whatever their
// packing.
#include <stdio.h>

#include "tests/unit/api/host.h"

typedef struct Layer {
    const char *image;
    int64_t dims[4]; // of the weights: two or four
    const char *call;
    const char *kernel; // as the plan lists it
    bool takes_bytes;
} Layer;

#define LAST "data_layout=\"NHWC\", "
#define GROUPS "groups=3, "

// The weights are large enough to be given up, and their sizes fill no vector or step.
static const Layer LAYERS[] = {
    {"2, 701", {203, 701}, "nn.dense(%x, %w, ", "[gemm", true},
    {"2, 701", {701, 203}, "nn.matmul(%x, %w, ", "[gemm", true},
    {"1, 111, 4, 4", {201, 111, 3, 2}, "nn.conv2d(%x, %w, ", "[direct", true},
    {"1, 111, 6, 6", {201, 111, 3, 2}, "nn.conv2d(%x, %w, dilation=[2, 2], ", "[direct", true},
    {"1, 333, 4, 4", {201, 111, 3, 2}, "nn.conv2d(%x, %w, " GROUPS, "[direct", true},
    {"1, 4, 4, 333",
     {201, 3, 2, 111},
     "nn.conv2d(%x, %w, kernel_layout=\"OHWI\", " LAST GROUPS,
     "[direct",
     true},
    {"1, 4, 4, 333",
     {3, 2, 111, 201},
     "nn.conv2d(%x, %w, kernel_layout=\"HWIO\", " LAST GROUPS,
     "[direct",
     true},
    {"1, 91, 28, 28", {83, 91, 3, 3}, "nn.conv2d(%x, %w, ", "channels last"},
    {"1, 1401, 7, 7", {1401, 1, 7, 7}, "nn.conv2d(%x, %w, groups=1401, ", "[depthwise"},
    {"1, 7, 7, 1401",
     {7, 7, 1401, 1},
     "nn.conv2d(%x, %w, groups=1401, kernel_layout=\"HWOI\", " LAST,
     "[depthwise"},
    {"1, 1900, 3, 3", {1900, 4, 3, 3}, "nn.conv2d(%x, %w, groups=475, ", "[depthwise"},
    {"1, 2, 2, 111",
     {111, 3, 2, 201},
     "nn.conv2d_transpose(%x, %w, kernel_layout=\"IHWO\", " LAST,
     "[col2im"},
};

// Elements are random bits under a mask.
typedef struct Format {
    const char *name;
    tl_dtype dtype;
    uint32_t size;
    uint32_t mask;
} Format;

static const Format FORMATS[] = {
    {"float32", TL_FLOAT32, 4, 0xffffffff}, {"float32", TL_FLOAT32, 4, 0xbfffffff}, // finite
    {"float32", TL_FLOAT32, 4, 0xbfff0000},                                         // fits bfloat16
    {"float16", TL_FLOAT16, 2, 0xffff},     {"float16", TL_FLOAT16, 2, 0xbfff},
    {"bfloat16", TL_BFLOAT16, 2, 0xffff},   {"int8", TL_INT8, 1, 0xff},
    {"uint8", TL_UINT8, 1, 0xff},
};

enum {
    LAYER_COUNT = sizeof LAYERS / sizeof *LAYERS,
    FORMAT_COUNT = sizeof FORMATS / sizeof *FORMATS,
    MOST_BYTES = 1 << 20,
};

static void bind_random(tl_module *module, const char *name, const Format *format, int rank,
                        const int64_t *dims) {
    static char elements[MOST_BYTES];
    uint64_t state = (uint64_t)name[0];
    for (size_t at = 0; at < sizeof elements; at += format->size) {
        state = state * 6364136223846793005U + 1;
        uint32_t bits = (uint32_t)(state >> 32) & format->mask;
        memcpy(elements + at, &bits, format->size);
    }
    tl_value *weights;
    OK(tl_tensor_create(vm, &(tl_tensor){format->dtype, rank, dims, elements}, &weights));
    OK(tl_bind(vm, find(module, "main"), name, weights));
    tl_value_release(weights);
}

static tl_module *bound_layer(const Layer *layer, const Format *format) {
    int rank = layer->dims[2] ? 4 : 2;
    char dims[64] = "";
    for (int i = 0, length = 0; i < rank; i++) {
        length += snprintf(dims + length, sizeof dims - (size_t)length, "%d,", (int)layer->dims[i]);
    }
    char text[512];
    snprintf(text, sizeof text,
             "def @main(%%x: Tensor[(%s), %s], %%w: Tensor[(%s), %s]) { %s out_dtype=\"%s\") }",
             layer->image, format->name, dims, format->name, layer->call,
             format->size == 1 ? "int32" : "float32");
    tl_module *module = compile(text);
    bind_random(module, "w", format, rank, layer->dims);
    return module;
}

static void check_saving(tl_module *module, const char *kernel, const Format *format) {
    static char before[4 * MOST_BYTES];
    static char after[4 * MOST_BYTES];
    size_t size = saved_bytes(module, before, sizeof before);
    const char *plan;
    OK(tl_disassemble_plan(vm, module, &plan));
    ck_assert_msg(strstr(plan, kernel) && !strstr(plan, "unpacked"), "%s", plan);
    ck_assert_uint_eq(saved_bytes(module, after, sizeof after), size);
    ck_assert_msg(memcmp(before, after, size) == 0, "%s weights changed", format->name);
}

START_TEST(saving_after_planning_loses_nothing) {
    const Layer *layer = &LAYERS[_i];
    for (const Format *format = FORMATS; format < FORMATS + FORMAT_COUNT; format++) {
        if (format->size > 1 || layer->takes_bytes) {
            check_saving(bound_layer(layer, format), layer->kernel, format);
        }
    }
}

typedef struct Blocks {
    const Format *scales;
    const Format *zeros;
    int64_t count; // in each column
    int size;
    int bits;
} Blocks;

static const Format FLOATS = {"float32", TL_FLOAT32, 4, 0xffffffff};
static const Format HALVES = {"float16", TL_FLOAT16, 2, 0xffff};
static const Format BYTES = {"uint8", TL_UINT8, 1, 0xff};

// The first three have scales and zeros that are large enough to be given up too.
static const Blocks BLOCKS[] = {
    {&HALVES, &BYTES, 700, 16, 2}, {&FLOATS, &FLOATS, 600, 16, 4}, {&FLOATS, &BYTES, 200, 48, 4},
    {&HALVES, &FLOATS, 9, 256, 8}, {&FLOATS, &BYTES, 5, 512, 2},
};

START_TEST(saving_loses_nothing_of_blocks) {
    enum { COLUMNS = 203 };
    const Blocks *blocks = &BLOCKS[_i / 2];
    int64_t dims[] = {COLUMNS, blocks->count, blocks->size * blocks->bits / 8};
    char text[512];
    snprintf(text, sizeof text,
             "def @main(%%x: Tensor[(2, %d), float32], %%c: Tensor[(?, ?, ?), uint8],"
             "          %%s: Tensor[(?, ?), %s], %%z: Tensor[(?, ?), %s]) {"
             "  qnn.block_dense(%%x, %%c, %%s, %%z, bits=%d, int8_data=%s) }",
             (int)blocks->count * blocks->size - 5, blocks->scales->name, blocks->zeros->name,
             blocks->bits, _i % 2 ? "True" : "False");
    tl_module *module = compile(text);
    bind_random(module, "c", &BYTES, 3, dims);
    bind_random(module, "s", blocks->scales, 2, dims);
    bind_random(module, "z", blocks->zeros, 2, dims);
    check_saving(module, "in blocks", blocks->scales);
}

void add_tests(TCase *tests) {
    add_host_fixture(tests);
    tcase_add_loop_test(tests, saving_after_planning_loses_nothing, 0, LAYER_COUNT);
    tcase_add_loop_test(tests, saving_loses_nothing_of_blocks, 0,
                        2 * sizeof BLOCKS / sizeof *BLOCKS);
}
