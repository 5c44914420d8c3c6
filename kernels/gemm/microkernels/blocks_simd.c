// Block-quantised weights times float32 data.
#include "kernels/simd/words.h"

typedef Floats Lanes;
enum { KR = 1 };

#include "kernels/gemm/microkernels/block_records.h"

// With this in place of a number of bits, codes have 4 and are looked up.
enum { CODEBOOK = 0 };

ALWAYS_INLINE int width_of(int bits) { return bits == CODEBOOK ? 4 : bits; }

ALWAYS_INLINE Floats float_zeros(const BlockCoding *coding, const char *zeros, int64_t column) {
    return coding->zero_dtype == DTYPE_FLOAT32
               ? load((const float *)zeros + column)
               : __builtin_convertvector(load_zeros(coding, zeros, column), Floats);
}

ALWAYS_INLINE Floats look_up(const float *codebook, Int32s codes) {
#if defined(__AVX512F__)
    return pick_lanes(load(codebook), codes);
#elif defined(__AVX2__)
    return choose(codes > 7, pick_lanes(load(codebook + 8), codes),
                  pick_lanes(load(codebook), codes));
#else
    return (Floats){codebook[codes[0]], codebook[codes[1]], codebook[codes[2]], codebook[codes[3]]};
#endif
}

// Weight `k` of each lane's word, before its scale.
ALWAYS_INLINE Floats weight_at(const BlockCoding *coding, Floats words, int k, Floats zeros,
                               int bits) {
    int shift = k % 4 * 8 + k / 4 * width_of(bits);
    Int32s codes = (Int32s)((Uint32s)words >> shift) & ((1 << width_of(bits)) - 1);
    return bits == CODEBOOK ? look_up(coding->codebook, codes)
                            : __builtin_convertvector(codes, Floats) - zeros;
}

ALWAYS_INLINE void multiply_row(const GemmBlock *block, const char *from, Record record,
                                int64_t column, int vectors, int bits) {
    const BlockCoding coding = *block->coding;
    const int per_word = 32 / width_of(bits);
    const float *a = block->a;
    int64_t place = column % NR;
    Tile total;
    start_row(&total, block, column, vectors);
    for (int64_t step = 0; step < block->steps; step++, from += record.size) {
        Floats sums[2][PANEL_VECTORS] = {0};
        Floats zeros[PANEL_VECTORS];
        EACH_SUM(&total) {
            zeros[v] = float_zeros(&coding, from + record.zeros, place + v * LANES);
        }
        const float *words = (const float *)from + place;
        for (int done = 0; done < coding.group; done += per_word, a += per_word) {
            prefetch_codes((const char *)words, vectors);
            UNROLLED for (int k = 0; k < per_word; k++) {
                EACH_SUM(&total) {
                    Floats weights = weight_at(&coding, load(words + v * LANES), k, zeros[v], bits);
                    sums[k % 2][v] = multiply_add(splat(a[k]), weights, sums[k % 2][v]);
                }
            }
            words += record.width;
        }
        EACH_SUM(&total) {
            REAL(&total) = multiply_add(
                sums[0][v] + sums[1][v],
                load_scales(&coding, from + record.scales, place + v * LANES), REAL(&total));
        }
    }
    finish_reals(&total, block);
}

ALWAYS_INLINE void multiply_row_by_all(const GemmBlock *block, void *unused, int bits) {
    (void)unused;
    FOR_EACH_PANEL(block, multiply_row, bits)
}

ALWAYS_INLINE void decode_panel(const GemmBlock *block, float *to, int bits) {
    const BlockCoding coding = *block->coding;
    const int per_word = 32 / width_of(bits);
    Record record = record_of(&coding, block->columns);
    const char *from = block->b;
    for (int64_t step = 0; step < block->steps; step++, from += record.size) {
        for (int64_t n = 0; n < record.width; n += LANES) {
            Floats zeros = float_zeros(&coding, from + record.zeros, n);
            Floats scales = load_scales(&coding, from + record.scales, n);
            float *next = to + step * coding.group * record.width + n;
            for (int word = 0; word < coding.group / per_word; word++) {
                Floats words = load((const float *)from + word * record.width + n);
                UNROLLED for (int k = 0; k < per_word; k++, next += record.width) {
                    store(next, weight_at(&coding, words, k, zeros, bits) * scales);
                }
            }
        }
    }
}

#define SPECIALISE_BY_BITS(function, block, buffer)                                                \
    ((block)->coding->codebook    ? function(block, buffer, CODEBOOK)                              \
     : (block)->coding->bits == 4 ? function(block, buffer, 4)                                     \
     : (block)->coding->bits == 8 ? function(block, buffer, 8)                                     \
                                  : function(block, buffer, 2))

static void gemv(const GemmBlock *block) { SPECIALISE_BY_BITS(multiply_row_by_all, block, NULL); }

static void decode(GemmBlock *block, void *buffer) {
    SPECIALISE_BY_BITS(decode_panel, block, buffer);
    block->b = buffer;
    block->steps *= block->coding->group;
}

const Microkernel SIMD_SYMBOL(blocks_microkernel) = {
    WEIGHTS_BLOCKS,           TILE_SHAPE,   .a_dtype = DTYPE_FLOAT32, .b_dtype = DTYPE_UINT8,
    .c_dtype = DTYPE_FLOAT32, .gemv = gemv, .decode = decode};
