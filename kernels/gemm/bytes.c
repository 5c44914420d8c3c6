// The microkernel multiplies the bytes as they are, and the zero points are taken out afterwards:
// sum (a - za)(b - zb) = sum a b - za sum b - zb (sum a - depth za).
#include "kernels/gemm/bytes.h"

#include "vm/core/thread_pool.h"
#include "vm/value/scratch.h"

typedef struct SignFlip {
    uint8_t *to;
    const uint8_t *from;
    uint8_t flip;
} SignFlip;

WIDE_LOOP(flip_bytes, 64, (uint8_t *restrict to, const uint8_t *restrict from, uint8_t flip),
          (to, from, flip)) {
    for (int64_t i = begin; i < end; i++) {
        to[i] = from[i] ^ flip;
    }
}

static void flip_range(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const SignFlip *job = data;
    flip_bytes(job->to + begin, job->from + begin, job->flip, end - begin);
}

// What is added to a byte of this dtype to make it the microkernel's.
static int byte_shift(const Microkernel *microkernel, DType dtype) {
    bool flips = microkernel->a_dtype != dtype && dtype_in(microkernel->a_dtype, BYTES);
    return !flips ? 0 : dtype == DTYPE_INT8 ? 128 : -128;
}

// A as the microkernel reads it. The last step of a run may pass its end, where it meets weights of
// 0, so there must be memory to read there.
static const void *convert_a(Context *context, const Weights *b, const Tensor *a) {
    const Microkernel *microkernel = b->microkernel;
    DType dtype = microkernel->a_dtype;
    if (dtype == a->dtype && b->depth / b->runs % microkernel->kr == 0) {
        return a->data;
    }
    size_t size = dtype_size(dtype);
    Tensor converted = {dtype, .count = a->count,
                        .data = scratch_buffer(context, a->count + microkernel->kr, size)};
    if (!converted.data) {
        return NULL;
    }
    memset((char *)converted.data + tensor_bytes(&converted), 0, (size_t)microkernel->kr * size);
    bool done = dtype_in(dtype, BYTES)
                    ? parallel_for(context, a->count, 0.05, flip_range,
                                   &(SignFlip){converted.data, a->data,
                                               (uint8_t)byte_shift(microkernel, a->dtype)})
                    : tensor_convert(context, a, &converted);
    return done ? converted.data : NULL;
}

// The sums of A's rows, less its zero point, are its product with a column of ones.
static const uint32_t *find_row_sums(Context *context, Gemm gemm, uint32_t zero) {
    const Weights *b = gemm.b;
    const Microkernel *microkernel = b->microkernel;
    Weights ones = *b;
    ones.count = ones.columns = 1;
    BatchAxis batch = {gemm_matrices(&gemm, gemm_batch_size(&gemm) - 1).a + 1, 1, 0};
    int8_t *packed = scratch_buffer(context, packed_matrix_size(&ones), 1);
    gemm.c = packed ? scratch_buffer(context, batch.size * gemm.rows, sizeof(uint32_t)) : NULL;
    if (!gemm.c) {
        return NULL;
    }
    // Only the first column of the panel counts, and in it the padding of each run must be 0.
    int64_t step_size = (int64_t)microkernel->lanes * microkernel->kr;
    int64_t steps = weights_run_steps(b);
    int64_t used = b->depth / b->runs - (steps - 1) * microkernel->kr;
    memset(packed, 1, (size_t)(b->runs * steps * step_size));
    for (int64_t run = 1; run <= b->runs; run++) {
        memset(packed + (run * steps - 1) * step_size + used, 0, (size_t)(microkernel->kr - used));
    }
    gemm.b = &ones;
    gemm.packed = packed;
    gemm.c_stride = 1;
    gemm.c_matrix_stride = gemm.rows;
    gemm.batch = &batch;
    gemm.batch_rank = 1;
    gemm.epilogue = (Epilogue){.output = OUTPUT_SUMS};
    gemm.zero_points = (ZeroPointTerms){&(uint32_t){0 - zero * (uint32_t)b->depth}};
    return gemm_run(context, &gemm) ? gemm.c : NULL;
}

static int32_t middle_of(DType dtype) { return dtype == DTYPE_UINT8 ? 128 : 0; }

bool has_symmetric_weights(DType dtype, ZeroPoints zeros, int64_t columns) {
    int32_t differences = 0;
    for (int64_t n = 0; n < (zeros.b_varies ? columns : 1); n++) {
        differences |= zeros.b[n] ^ middle_of(dtype);
    }
    return !differences;
}

WIDE_LOOP(find_terms, 16,
          (uint32_t *restrict terms, const int32_t *sums, uint32_t zero, const int32_t *bias),
          (terms, sums, zero, bias)) {
    for (int64_t n = begin; n < end; n++) {
        terms[n] = (bias ? (uint32_t)bias[n] : 0) - zero * (uint32_t)sums[n];
    }
}

bool gemm_prepare_terms(Context *context, Gemm *gemm, ZeroPoints zeros) {
    const Weights *b = gemm->b;
    uint32_t *terms = scratch_buffer(context, b->count * b->columns, sizeof *terms);
    for (int64_t matrix = 0; terms && matrix < b->count; matrix++) {
        const char *packed = (const char *)gemm->packed + matrix * packed_matrix_size(b);
        int64_t first = matrix * b->columns;
        find_terms(terms + first, packed_column_sums(b, packed), (uint32_t)zeros.a,
                   zeros.bias ? zeros.bias + first : NULL, b->columns);
    }
    gemm->zero_points = (ZeroPointTerms){terms};
    return terms;
}

bool gemm_prepare_bytes(Context *context, Gemm *gemm, const Tensor *a, ZeroPoints zeros) {
    const Weights *b = gemm->b;
    int64_t columns = b->count * b->columns;
    zeros.a = (int32_t)((uint32_t)zeros.a + (uint32_t)byte_shift(b->microkernel, a->dtype));
    gemm->a = convert_a(context, b, a);
    gemm->packed = gemm->packed ? gemm->packed : weights_pack_to_scratch(context, b);
    if (!gemm->a || !gemm->packed || !gemm_prepare_terms(context, gemm, zeros)) {
        return false;
    }
    if (has_symmetric_weights(b->dtype, zeros, columns)) {
        return true;
    }
    uint32_t *weight_zeros = scratch_buffer(context, columns, sizeof *weight_zeros);
    for (int64_t n = 0; weight_zeros && n < columns; n++) {
        weight_zeros[n] = (uint32_t)zeros.b[zeros.b_varies ? n : 0] - (uint32_t)middle_of(b->dtype);
    }
    gemm->zero_points.weight_zeros = weight_zeros;
    gemm->zero_points.row_sums =
        weight_zeros ? find_row_sums(context, *gemm, (uint32_t)zeros.a) : NULL;
    return gemm->zero_points.row_sums;
}
