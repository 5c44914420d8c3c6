#include "kernels/gemm/blocks.h"

#include "kernels/copy/transpose.h"
#include "kernels/gemm/quantize.h"
#include "vm/core/thread_pool.h"
#include "vm/value/scratch.h"

// So that the sum of a group of int8 fits int16.
enum { LARGEST_GROUP = 128 };

Weights weights_of_blocks(const void *codes, BlockCoding coding, int64_t depth, int64_t columns,
                          bool may_quantize_data) {
    Weights weights = weights_of_matrix(codes, DTYPE_UINT8, depth, columns, true);
    coding.group = (int16_t)min_int(coding.size & -coding.size, LARGEST_GROUP);
    coding.zero_dtype = coding.zeros ? coding.zero_dtype : DTYPE_UINT8;
    coding.packed_scale_dtype = coding.scale_dtype;
    if (coding.scale_dtype == DTYPE_FLOAT32) {
        // Those of a checkpoint of 16 bits usually fit, and a decoder then reads a tenth less.
        int64_t count = columns * ceil_divide(depth, coding.size);
        coding.packed_scale_dtype =
            microkernel_for(narrowest_format(coding.scales, count))->b_dtype;
    }
    weights.coding = coding;
    bool has_integers = !coding.codebook && coding.zero_dtype == DTYPE_UINT8;
    weights_set_format(&weights,
                       may_quantize_data && has_integers ? WEIGHTS_BLOCKS_BY_INT8 : WEIGHTS_BLOCKS);
    return weights;
}

// Exchanges the bits under the mask with those so far above them.
typedef struct BitSwap {
    uint32_t mask;
    int distance;
} BitSwap;

// By the number of bits. They turn a stored word, whose codes are in order, into a packed one.
static const BitSwap SWAPS[][2] = {[2] = {{0x0000f0f0, 12}, {0x00cc00cc, 6}},
                                   [4] = {{0x0000ff00, 8}, {0x00f000f0, 4}},
                                   [8] = {{0}}};

static inline uint32_t swap_bits(uint32_t word, BitSwap swap) {
    uint32_t changes = (word ^ word >> swap.distance) & swap.mask;
    return word ^ changes ^ changes << swap.distance;
}

WIDE_LOOP(swap_twice, 16, (uint32_t * words, BitSwap first, BitSwap second),
          (words, first, second)) {
    for (int64_t i = begin; i < end; i++) {
        words[i] = swap_bits(swap_bits(words[i], first), second);
    }
}

// One operand's share of each record of a panel, as a matrix with a row for each of its elements.
typedef struct Part {
    int64_t element_size;
    int64_t rows;
    int64_t offset; // in a record, for each column
    int64_t stored_pitch;
} Part;

static Part part_of(const Weights *weights, BlockPart part) {
    const BlockCoding *coding = &weights->coding;
    int64_t blocks = ceil_divide(weights->depth, coding->size);
    int64_t codes = block_code_bytes(coding);
    int64_t scale_size = (int64_t)dtype_size(coding->packed_scale_dtype);
    if (part == PART_CODES) {
        return (Part){sizeof(uint32_t), codes / 4, 0, blocks * coding->size * coding->bits / 8};
    }
    bool is_scales = part == PART_SCALES;
    int64_t size = (int64_t)dtype_size(is_scales ? coding->scale_dtype : coding->zero_dtype);
    return (Part){size, 1, is_scales ? codes : codes + scale_size, blocks * size};
}

// Where a step's share starts in a stored column.
static int64_t stored_offset(const BlockCoding *coding, BlockPart part, Part layout, int64_t step) {
    return layout.element_size *
           (part == PART_CODES ? step * layout.rows : step * coding->group / coding->size);
}

static bool is_narrowed(const BlockCoding *coding, BlockPart part) {
    return part == PART_SCALES && coding->packed_scale_dtype != coding->scale_dtype;
}

void pack_block_panel(const Weights *weights, int64_t column, void *panel) {
    const BlockCoding *coding = &weights->coding;
    const void *stored[] = {weights->data, coding->scales, coding->zeros};
    int64_t width = panel_columns(weights, column);
    int64_t columns = min_int(width, weights->columns - column);
    if (columns < width) {
        memset(panel, 0, (size_t)(width * packed_column_size(weights)));
    }
    for (BlockPart part = 0; part < PART_COUNT && stored[part]; part++) {
        Part layout = part_of(weights, part);
        const char *from = (const char *)stored[part] + column * layout.stored_pitch;
        for (int64_t step = 0; step < weights_run_steps(weights); step++) {
            char *to = (char *)panel + (step * block_step_size(coding) + layout.offset) * width;
            float wide[WIDEST_PANEL];
            transpose_block(is_narrowed(coding, part) ? (char *)wide : to,
                            width * layout.element_size,
                            from + stored_offset(coding, part, layout, step), layout.stored_pitch,
                            layout.rows, columns, layout.element_size);
            if (is_narrowed(coding, part)) {
                dtype_convert(to, coding->packed_scale_dtype, wide, DTYPE_FLOAT32, (size_t)columns);
            }
            if (part == PART_CODES && coding->bits < 8) {
                swap_twice((uint32_t *)to, SWAPS[coding->bits][0], SWAPS[coding->bits][1],
                           layout.rows * width);
            }
        }
    }
}

void blocks_unpack(const Weights *weights, const void *packed, BlockPart part, void *elements) {
    const BlockCoding *coding = &weights->coding;
    Part layout = part_of(weights, part);
    for (int64_t column = 0; column < weights->columns; column += weights->panel_width) {
        int64_t width = panel_columns(weights, column);
        const char *panel = (const char *)packed + column * packed_column_size(weights);
        char *to = (char *)elements + column * layout.stored_pitch;
        for (int64_t step = 0; step < weights_run_steps(weights); step++) {
            const char *from = panel + (step * block_step_size(coding) + layout.offset) * width;
            float wide[WIDEST_PANEL];
            if (is_narrowed(coding, part)) {
                dtype_convert(wide, DTYPE_FLOAT32, from, coding->packed_scale_dtype, (size_t)width);
                from = (const char *)wide;
            }
            transpose_block(to + stored_offset(coding, part, layout, step), layout.stored_pitch,
                            from, width * layout.element_size,
                            min_int(width, weights->columns - column), layout.rows,
                            layout.element_size);
        }
    }
    if (part == PART_CODES) {
        swap_twice(elements, SWAPS[coding->bits][1], SWAPS[coding->bits][0],
                   weights->columns * layout.stored_pitch / 4);
    }
}

typedef struct RowJob {
    const Weights *weights;
    const float *from;
    char *to;
    int64_t pitch;
} RowJob;

static void quantize_rows(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const RowJob *job = data;
    int64_t depth = job->weights->depth;
    for (int64_t row = begin; row < end; row++) {
        quantize_kernels()->quantize_groups(job->to + row * job->pitch, job->from + row * depth,
                                            depth, weights_run_steps(job->weights),
                                            job->weights->coding.group);
    }
}

static void pad_rows(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const RowJob *job = data;
    size_t size = (size_t)job->weights->depth * sizeof(float);
    for (int64_t row = begin; row < end; row++) {
        memcpy(job->to + row * job->pitch, job->from + row * job->weights->depth, size);
        memset(job->to + row * job->pitch + size, 0, (size_t)job->pitch - size);
    }
}

bool gemm_run_blocks(Context *context, Gemm gemm) {
    const Weights *weights = gemm.b;
    bool quantizes = weights->microkernel->format == WEIGHTS_BLOCKS_BY_INT8;
    gemm.a_stride = weights_run_steps(weights) * weights_a_step(weights);
    if (gemm.a_stride == weights->depth && !quantizes) {
        return gemm_run(context, &gemm);
    }
    RowJob job = {weights, gemm.a,
                  .pitch = gemm.a_stride * (int64_t)dtype_size(weights->microkernel->a_dtype)};
    gemm.a = job.to = scratch_buffer(context, gemm.rows, (size_t)job.pitch);
    return job.to &&
           parallel_for(context, gemm.rows, (double)weights->depth / 2,
                        quantizes ? quantize_rows : pad_rows, &job) &&
           gemm_run(context, &gemm);
}
