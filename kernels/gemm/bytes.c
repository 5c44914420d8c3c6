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

// A as the microkernel reads it, and what was added to its elements. The last step of a run may
// pass its end, where it meets weights of 0, so there must be memory to read there.
static const void *convert_a(Context *context, const Weights *b, const Tensor *a, int *out_shift) {
    const Microkernel *microkernel = b->microkernel;
    DType dtype = microkernel->a_dtype;
    bool flips = dtype != a->dtype && dtype_in(dtype, BYTES);
    *out_shift = !flips ? 0 : dtype == DTYPE_UINT8 ? 128 : -128;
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
                                   &(SignFlip){converted.data, a->data, flips ? 0x80 : 0})
                    : tensor_convert(context, a, &converted);
    return done ? converted.data : NULL;
}

typedef struct RowSums {
    const Gemm *gemm;
    const Tensor *a;
    int32_t zero;
    uint32_t *sums;
} RowSums;

WIDE_LOOP(add_up_bytes, 32, (uint32_t *restrict total, const uint8_t *restrict bytes, uint8_t flip),
          (total, bytes, flip)) {
    uint32_t sum = 0;
    for (int64_t i = begin; i < end; i++) {
        sum += (uint8_t)(bytes[i] ^ flip);
    }
    *total += sum;
}

// Of A less its zero point, for each row of each matrix.
static void sum_rows(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    enum { BATCH = 64 };
    const RowSums *job = data;
    const Gemm *gemm = job->gemm;
    const Patches *patches = gemm->patches;
    uint8_t flip = job->a->dtype == DTYPE_INT8 ? 0x80 : 0;
    int64_t run = gemm->b->depth / gemm->b->runs;
    for (int64_t item = begin, count; item < end; item += count) {
        int64_t row = item % gemm->rows;
        const uint8_t *matrix =
            (const uint8_t *)job->a->data + item / gemm->rows * gemm->a_matrix_stride;
        int64_t offsets[BATCH];
        count = min_int(min_int(end - item, gemm->rows - row), BATCH);
        if (patches) {
            find_patches(patches, row, count, offsets);
        }
        for (int64_t i = 0; i < count; i++) {
            const uint8_t *start = matrix + (patches ? offsets[i] : (row + i) * gemm->a_stride);
            uint32_t sum = 0 - (uint32_t)gemm->b->depth * ((uint32_t)job->zero + flip);
            for (int64_t tap = 0; tap < gemm->b->runs; tap++) {
                add_up_bytes(&sum, start + (patches ? patches->taps[tap] : 0), flip, run);
            }
            job->sums[item + i] = sum;
        }
    }
}

static const uint32_t *find_row_sums(Context *context, const Gemm *gemm, const Tensor *a,
                                     int32_t zero) {
    int64_t count = (gemm_matrices(gemm, gemm_batch_size(gemm) - 1).a + 1) * gemm->rows;
    RowSums job = {gemm, a, zero, scratch_buffer(context, count, sizeof(uint32_t))};
    double cost = 10 * (double)gemm->b->runs + (double)gemm->b->depth / 8;
    return job.sums && parallel_for(context, count, cost, sum_rows, &job) ? job.sums : NULL;
}

bool gemm_run_bytes(Context *context, Gemm gemm, const Tensor *a, ZeroPoints zeros) {
    const Weights *b = gemm.b;
    int shift;
    gemm.a = convert_a(context, b, a, &shift);
    gemm.packed = gemm.packed ? gemm.packed : weights_pack_to_scratch(context, b);
    uint32_t *terms = scratch_buffer(context, b->count * b->columns, 2 * sizeof *terms);
    if (!gemm.a || !gemm.packed || !terms) {
        return false;
    }
    uint32_t *weight_zeros = terms + b->count * b->columns;
    uint32_t a_zero = (uint32_t)zeros.a + (uint32_t)shift;
    uint32_t b_shift = b->dtype == DTYPE_UINT8 ? 128 : 0;
    uint32_t any_zero = 0;
    for (int64_t matrix = 0; matrix < b->count; matrix++) {
        const int32_t *sums =
            packed_column_sums(b, (const char *)gemm.packed + matrix * packed_matrix_size(b));
        for (int64_t n = 0, first = matrix * b->columns; n < b->columns; n++) {
            terms[first + n] = 0 - a_zero * (uint32_t)sums[n];
            weight_zeros[first + n] = (uint32_t)zeros.b[zeros.b_varies ? first + n : 0] - b_shift;
            any_zero |= weight_zeros[first + n];
        }
    }
    gemm.zero_points = (ZeroPointTerms){
        terms, any_zero ? find_row_sums(context, &gemm, a, zeros.a) : NULL, weight_zeros};
    return (!any_zero || gemm.zero_points.row_sums) && gemm_run(context, &gemm);
}
