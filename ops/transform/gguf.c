// The block-quantised formats of GGUF files, as ONNX's DequantizePacked defines them.
//
// Each function gives element `i` of a block. Its numbers are the offsets of the block's fields.
#include <math.h>

#include "vm/op/arguments.h"

static float half_at(const uint8_t *bytes) {
    return float16_to_float((uint16_t)(bytes[0] | bytes[1] << 8));
}

// Each run of so many bytes holds that many codes in its lowest bits, the next ones above those,
// and so on.
static int code(const uint8_t *bytes, int i, int bits, int run) {
    int planes = 8 / bits;
    return bytes[i / (planes * run) * run + i % run] >> (i / run % planes * bits) &
           ((1 << bits) - 1);
}

static int five_bits(const uint8_t *bytes, int i) {
    return code(bytes, i, 1, 1) << 4 | code(bytes + 4, i, 4, 16);
}

static float scaled(float scale, int steps) { return scale * (float)steps; }

static float q1_0(const uint8_t *b, int i) {
    return scaled(half_at(b), 2 * code(b + 2, i, 1, 1) - 1);
}
static float q2_0(const uint8_t *b, int i) { return scaled(half_at(b), code(b + 2, i, 2, 1) - 1); }
static float q4_0(const uint8_t *b, int i) { return scaled(half_at(b), code(b + 2, i, 4, 16) - 8); }
static float q5_0(const uint8_t *b, int i) { return scaled(half_at(b), five_bits(b + 2, i) - 16); }
static float q8_0(const uint8_t *b, int i) { return scaled(half_at(b), (int8_t)b[2 + i]); }
static float q8_1(const uint8_t *b, int i) { return scaled(half_at(b), (int8_t)b[4 + i]); }

static float q4_1(const uint8_t *b, int i) {
    return scaled(half_at(b), code(b + 4, i, 4, 16)) + half_at(b + 2);
}

static float q5_1(const uint8_t *b, int i) {
    return scaled(half_at(b), five_bits(b + 4, i)) + half_at(b + 2);
}

static float q2_k(const uint8_t *b, int i) {
    return scaled(scaled(half_at(b + 80), b[i / 16] & 15), code(b + 16, i, 2, 32)) -
           scaled(half_at(b + 82), b[i / 16] >> 4);
}

static float q3_k(const uint8_t *b, int i) {
    int scale = (code(b + 104, i / 16, 2, 4) << 4 | code(b + 96, i / 16, 4, 8)) - 32;
    return scaled(scaled(half_at(b + 108), scale),
                  (code(b, i, 1, 32) << 2 | code(b + 32, i, 2, 32)) - 4);
}

// Eight scales (side 0) and eight minima (side 1) of six bits share twelve bytes.
static int six_bits(const uint8_t *bytes, int group, int side) {
    int first = bytes[4 * side + group % 4];
    return group < 4 ? first & 63 : first >> 6 << 4 | (bytes[4 + group] >> 4 * side & 15);
}

static float above_minimum(const uint8_t *b, int i, int steps) {
    return scaled(scaled(half_at(b), six_bits(b + 4, i / 32, 0)), steps) -
           scaled(half_at(b + 2), six_bits(b + 4, i / 32, 1));
}

static float q4_k(const uint8_t *b, int i) { return above_minimum(b, i, code(b + 16, i, 4, 32)); }

static float q5_k(const uint8_t *b, int i) {
    return above_minimum(b, i, code(b + 16, i, 1, 32) << 4 | code(b + 48, i, 4, 32));
}

static float q6_k(const uint8_t *b, int i) {
    return scaled(scaled(half_at(b + 208), (int8_t)b[192 + i / 16]),
                  (code(b + 128, i, 2, 32) << 4 | code(b, i, 4, 64)) - 32);
}

static float q8_k(const uint8_t *b, int i) {
    float scale;
    memcpy(&scale, b, sizeof scale);
    return scaled(scale, (int8_t)b[4 + i]);
}

static const int8_t IQ4_LEVELS[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                    1,    13,   25,  38,  53,  69,  89,  113};

static float iq4_nl(const uint8_t *b, int i) {
    return scaled(half_at(b), IQ4_LEVELS[code(b + 2, i, 4, 16)]);
}

static float iq4_xs(const uint8_t *b, int i) {
    int scale = (code(b + 2, i / 32, 2, 1) << 4 | code(b + 4, i / 32, 4, 1)) - 32;
    return scaled(scaled(half_at(b), scale), IQ4_LEVELS[code(b + 8, i, 4, 16)]);
}

// A byte is a fraction whose ternary digits are codes, in runs of 32, 16 and 4 bytes.
static float tq1_0(const uint8_t *b, int i) {
    static const int POWERS[] = {1, 3, 9, 27, 81};
    int run = i < 160 ? 32 : i < 240 ? 16 : 4;
    int first = i < 160 ? 0 : i < 240 ? 32 : 48;
    int place = i - 5 * first;
    return scaled(half_at(b + 52),
                  (b[first + place % run] * POWERS[place / run] & 255) * 3 / 256 - 1);
}

static float tq2_0(const uint8_t *b, int i) {
    return scaled(half_at(b + 64), code(b, i, 2, 32) - 1);
}

// Twice the value of each 4-bit float, so the scales that go with them are halved.
static const int8_t FP4_DOUBLED[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

static float mxfp4(const uint8_t *b, int i) {
    return scaled(ldexpf(0.5F, b[0] - 127), FP4_DOUBLED[code(b + 1, i, 4, 16)]);
}

// The scales are unsigned 8-bit floats, whose NaN counts as 0.
static float nvfp4(const uint8_t *b, int i) {
    int bits = b[i / 16] == 127 ? 0 : b[i / 16];
    int exponent = bits >> 3 & 15;
    float scale = ldexpf((float)((bits & 7) + (exponent ? 8 : 0)), (exponent ? exponent : 1) - 11);
    return scaled(scale, FP4_DOUBLED[code(b + 4, i, 4, 8)]);
}

typedef struct BlockFormat {
    int elements;
    int bytes;
    float (*element)(const uint8_t *block, int i);
} BlockFormat;

// In the order of the attribute's choices.
static const BlockFormat FORMATS[] = {
    {32, 18, iq4_nl}, {256, 136, iq4_xs}, {32, 17, mxfp4},  {64, 36, nvfp4},  {128, 18, q1_0},
    {64, 18, q2_0},   {256, 84, q2_k},    {256, 110, q3_k}, {32, 18, q4_0},   {32, 20, q4_1},
    {256, 144, q4_k}, {32, 22, q5_0},     {32, 24, q5_1},   {256, 176, q5_k}, {256, 210, q6_k},
    {32, 34, q8_0},   {32, 36, q8_1},     {256, 292, q8_k}, {256, 54, tq1_0}, {256, 66, tq2_0},
};

static bool dequantize_shape(OpCall *call) {
    const BlockFormat *format = &FORMATS[attr_choice(call, "format")];
    int64_t blocks;
    return op_expect_rank(call, 0, 1, 1) &&
           divide_exactly(call, "the length of a row", attr_int(call, "row_length"),
                          format->elements, &blocks) &&
           divide_exactly(call, "the number of bytes", call->in[0].dims[0], format->bytes,
                          &blocks) &&
           op_yield(call, DTYPE_FLOAT32, &(Shape){1, {dim_multiply(blocks, format->elements)}});
}

typedef struct Decoding {
    const BlockFormat *format;
    const uint8_t *blocks;
    float *out;
} Decoding;

static void decode_blocks(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Decoding *job = data;
    const BlockFormat *format = job->format;
    for (int64_t block = begin; block < end; block++) {
        for (int i = 0; i < format->elements; i++) {
            job->out[block * format->elements + i] =
                format->element(job->blocks + block * format->bytes, i);
        }
    }
}

static bool dequantize_kernel(OpCall *call) {
    Decoding job = {&FORMATS[attr_choice(call, "format")], call->in[0].data, call->out[0].data};
    return parallel_for(call->context, call->in[0].count / job.format->bytes,
                        15.0 * job.format->elements, decode_blocks, &job);
}

const Op gguf_ops[] = {
    {"dequantize_gguf",
     "Decodes blocks of one of GGUF's quantised formats, such as q4_0 or q6_k, to a float32 vector "
     "whose rows are whole blocks.",
     OPERANDS({"blocks", 1 << DTYPE_UINT8}),
     ATTRS(CHOICE_ATTR("format", "iq4_nl", "iq4_xs", "mxfp4", "nvfp4", "q1_0", "q2_0", "q2_k",
                       "q3_k", "q4_0", "q4_1", "q4_k", "q5_0", "q5_1", "q5_k", "q6_k", "q8_0",
                       "q8_1", "q8_k", "tq1_0", "tq2_0"),
           INT_ATTR("row_length", ATTR_NON_NEGATIVE, 0)),
     dequantize_shape, dequantize_kernel, .traits = OP_IS_INTERNAL},
    {0},
};
