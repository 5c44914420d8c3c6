// The loops of blocks.c for one dtype, which the includer names as DTYPE, with its vector type as
// Lanes and its multiply-add as ADD_PRODUCT.
#define OWN(name) SIMD_EXPAND(name, DTYPE)
#define SIZE ((int64_t)sizeof((Lanes){0}[0]))

ALWAYS_INLINE Lanes OWN(splat_from)(const char *from) {
    __typeof__((Lanes){0}[0]) element;
    memcpy(&element, from, sizeof element);
    return element - (Lanes){0};
}

// The last of the vectors has `tail` bytes.
ALWAYS_INLINE void OWN(multiply_tile)(const BlockProduct *block, int64_t row, int64_t start,
                                      int tail, int height, int vectors) {
    Lanes sums[TALLEST][STRIP_VECTORS];
    UNROLLED for (int i = 0; i < height * vectors; i++) {
        sums[i / vectors][i % vectors] = (Lanes){0};
    }
    const char *left = block->left.data + row * block->left.row_stride;
    int64_t k = 0;
    do {
        const char *from = block->right.data + start + block->row_offsets[k];
        Lanes right[STRIP_VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++) {
            right[v] =
                (Lanes)load_bytes(from + v * VECTOR_BYTES, v < vectors - 1 ? VECTOR_BYTES : tail);
        }
        UNROLLED for (int r = 0; r < height; r++) {
            Lanes factor = OWN(splat_from)(left + r * block->left.row_stride);
            UNROLLED for (int v = 0; v < vectors; v++) {
                sums[r][v] = ADD_PRODUCT(factor, right[v], sums[r][v]);
            }
        }
        left += block->left.column_stride;
    } while (++k < block->depth);
    int64_t stride = block->out_stride;
    char *out = block->out + row * stride + start;
    bool resumes = block->resumes;
    UNROLLED for (int i = 0; i < height * vectors; i++) {
        char *to = out + i / vectors * stride + i % vectors * VECTOR_BYTES;
        int bytes = i % vectors < vectors - 1 ? VECTOR_BYTES : tail;
        Lanes sum = sums[i / vectors][i % vectors];
        store_bytes(to, (Floats)(resumes ? sum + (Lanes)load_bytes(to, bytes) : sum), bytes);
    }
}

ALWAYS_INLINE void OWN(multiply_strip)(const BlockProduct *block, int64_t start, int tail,
                                       int vectors) {
    int64_t row = 0;
    for (; row + TALLEST <= block->rows; row += TALLEST) {
        OWN(multiply_tile)(block, row, start, tail, TALLEST, vectors);
    }
    for (; row + 2 <= block->rows; row += 2) {
        OWN(multiply_tile)(block, row, start, tail, 2, vectors);
    }
    if (row < block->rows) {
        OWN(multiply_tile)(block, row, start, tail, 1, vectors);
    }
}

static void OWN(by_rows)(const BlockProduct *block) {
    int64_t width = block->columns * SIZE;
    for (int64_t start = 0, bytes; start < width; start += bytes) {
        bytes = strip_bytes(width - start);
        UNROLLED for (int vectors = 1; vectors <= STRIP_VECTORS; vectors++) {
            int tail = (int)bytes - (vectors - 1) * VECTOR_BYTES;
            if (tail > 0 && tail <= VECTOR_BYTES && (HAS_MASKS || vectors == 1)) {
                OWN(multiply_strip)(block, start, tail, vectors);
            } else if (tail == VECTOR_BYTES && vectors == STRIP_VECTORS) {
                OWN(multiply_strip)(block, start, VECTOR_BYTES, vectors);
            }
        }
    }
}

// Leaves the sum of the lanes in the first.
ALWAYS_INLINE Lanes OWN(total)(Lanes sums) {
    UNROLLED for (int half = VECTOR_BYTES / SIZE / 2; half > 0; half /= 2) {
        Lanes others;
        UNROLLED for (int i = 0; i < VECTOR_BYTES / SIZE; i++) { others[i] = sums[i ^ half]; }
        sums += others;
    }
    return sums;
}

ALWAYS_INLINE void OWN(multiply_dots)(const BlockProduct *block, const Dots *dots, int count) {
    int64_t length = block->depth * SIZE;
    Lanes sums[DOTS] = {0};
    int64_t at = 0;
    for (; at + VECTOR_BYTES <= length; at += VECTOR_BYTES) {
        Lanes shared = (Lanes)load_bytes(dots->line + at, VECTOR_BYTES);
        UNROLLED for (int i = 0; i < count; i++) {
            Lanes other = (Lanes)load_bytes(dots->others + i * dots->stride + at, VECTOR_BYTES);
            sums[i] = ADD_PRODUCT(shared, other, sums[i]);
        }
    }
    Lanes shared = (Lanes)load_bytes(dots->line + at, (int)(length - at));
    UNROLLED for (int i = 0; i < count; i++) {
        Lanes other = (Lanes)load_bytes(dots->others + i * dots->stride + at, (int)(length - at));
        Lanes sum = OWN(total)(ADD_PRODUCT(shared, other, sums[i]));
        char *out = dots->out + i * dots->out_stride;
        sum = block->resumes ? sum + OWN(splat_from)(out) : sum;
        memcpy(out, &sum, SIZE);
    }
}

static void OWN(dots)(const BlockProduct *block, const Dots *dots) {
    if (dots->count == DOTS) {
        OWN(multiply_dots)(block, dots, DOTS);
    } else {
        OWN(multiply_dots)(block, dots, 1);
    }
}

static void OWN(by_dots)(const BlockProduct *block) { for_all_dots(block, SIZE, OWN(dots)); }

#undef OWN
#undef SIZE
#undef DTYPE
#undef Lanes
#undef ADD_PRODUCT
