#include "kernels/fft/butterflies.h"

#include "kernels/simd/words.h"

// A vector holds this many complex numbers.
enum { COMPLEX_LANES = VECTOR_BYTES / sizeof(Complex) };

ALWAYS_INLINE Doubles times_i(Doubles x) {
    Doubles swapped;
    Doubles signs;
    UNROLLED for (int i = 0; i < 2 * COMPLEX_LANES; i++) {
        swapped[i] = x[i ^ 1];
        signs[i] = i % 2 ? 1 : -1;
    }
    return swapped * signs;
}

// One vector of each of a butterfly's inputs and outputs.
typedef struct Butterfly {
    const Complex *in;
    int64_t in_step;
    Complex *out;
    int64_t out_step;
    const Complex *roots;
    int64_t root_step;
    int64_t turn_step; // between the radix's own roots
    int bytes;
} Butterfly;

ALWAYS_INLINE Doubles input(const Butterfly *b, int index) {
    return (Doubles)load_bytes(b->in + index * b->in_step, b->bytes);
}

ALWAYS_INLINE void output(const Butterfly *b, int index, Doubles x) {
    if (index && b->root_step) {
        Complex root = b->roots[index * b->root_step];
        x = multiply_add_doubles(times_i(x), splat_double(root.im), x * root.re);
    }
    store_bytes(b->out + index * b->out_step, (Floats)x, b->bytes);
}

ALWAYS_INLINE void butterfly_of_two(const Butterfly *b) {
    Doubles x[] = {input(b, 0), input(b, 1)};
    output(b, 0, x[0] + x[1]);
    output(b, 1, x[0] - x[1]);
}

ALWAYS_INLINE void butterfly_of_four(const Butterfly *b) {
    Doubles x[] = {input(b, 0), input(b, 1), input(b, 2), input(b, 3)};
    Doubles turned = times_i(x[1] - x[3]);
    output(b, 0, (x[0] + x[2]) + (x[1] + x[3]));
    output(b, 1, (x[0] - x[2]) - turned);
    output(b, 2, (x[0] + x[2]) - (x[1] + x[3]));
    output(b, 3, (x[0] - x[2]) + turned);
}

// Inputs r and radix - r meet conjugate roots, and so do those outputs.
ALWAYS_INLINE void odd_butterfly(const Butterfly *b, int radix) {
    Doubles sums[LARGEST_RADIX / 2 + 1];
    Doubles differences[LARGEST_RADIX / 2 + 1];
    Doubles first = input(b, 0);
    Doubles total = first;
    for (int r = 1; 2 * r < radix; r++) {
        sums[r] = input(b, r) + input(b, radix - r);
        differences[r] = times_i(input(b, r) - input(b, radix - r));
        total += sums[r];
    }
    output(b, 0, total);
    for (int k = 1; 2 * k < radix; k++) {
        Doubles even = first;
        Doubles odd = {0};
        for (int r = 1, turn = k; 2 * r < radix; r++, turn += turn + k < radix ? k : k - radix) {
            Complex root = b->roots[turn * b->turn_step];
            even = multiply_add_doubles(sums[r], splat_double(root.re), even);
            odd = multiply_add_doubles(differences[r], splat_double(root.im), odd);
        }
        output(b, k, even + odd);
        output(b, radix - k, even - odd);
    }
}

ALWAYS_INLINE void run_radix(Butterflies pass, int radix) {
    for (int64_t group = pass.first_group; group < pass.end_group; group++) {
        for (int64_t i = pass.first; i < pass.end; i += COMPLEX_LANES) {
            Butterfly b = {pass.from + group * pass.span + i,
                           pass.groups * pass.span,
                           pass.to + group * radix * pass.span + i,
                           pass.span,
                           pass.roots,
                           group * pass.root_step,
                           pass.groups * pass.root_step,
                           COMPLEX_LANES == 1
                               ? VECTOR_BYTES
                               : bytes_left((pass.end - i) * (int64_t)sizeof(Complex))};
            if (radix == 2) {
                butterfly_of_two(&b);
            } else if (radix == 4) {
                butterfly_of_four(&b);
            } else {
                odd_butterfly(&b, radix);
            }
        }
    }
}

static void run(const Butterflies *pass) {
    UNROLLED for (int radix = 2; radix <= 5; radix++) {
        if (pass->radix == radix) {
            run_radix(*pass, radix);
        }
    }
    if (pass->radix > 5) {
        run_radix(*pass, pass->radix);
    }
}

const ButterflyKernel SIMD_SYMBOL(butterfly_kernel) = {run};
