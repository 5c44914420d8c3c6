#include "kernels/fft/fft.h"

#include <math.h>
#include <string.h>

#include "vm/core/thread_pool.h"
#include "vm/value/scratch.h"

enum { BUTTERFLIES_PER_POLL = 1 << 12, RUN_ELEMENTS = 1024, LONGEST_RUN = 16 };

// A length with a large prime factor becomes a convolution with a chirp (Bluestein's algorithm),
// which is done by transforms of a size without one.
typedef struct Fourier {
    const Context *context;
    const FourierBatch *batch;
    const ButterflyKernel *kernel;
    int64_t size;
    int radices[64];         // the size's factors, and then 0
    Complex *roots;          // exp(-2 pi i k / size)
    Complex *chirp;          // exp(-pi i k^2 / length); NULL if the length is the size
    Complex *chirp_spectrum; // of its conjugate, wrapped around and divided by the size
    int64_t run;      // signals that are interleaved, so that even a first pass fills vectors
    Complex *buffers; // two for each worker, with room for a run
} Fourier;

// Twiddle factors. Each is the product of a coarse rotation and a fine one, so that n of them take
// about sqrt(n) sines.
typedef struct Circle {
    int64_t whole;
    int fine_bits;
    Complex *coarse;
    Complex *fine;
    bool is_chirp; // `out[k]` is the point k^2 instead of the point k
    Complex *out;
} Circle;

static Complex times(Complex a, Complex b) {
    return (Complex){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static Complex conjugate(Complex a) { return (Complex){a.re, -a.im}; }

// exp(-2 pi i part / whole), and exact at quarter turns.
static Complex clockwise_turn(int64_t part, int64_t whole) {
    double angle = M_PI_2 * (double)(4 * part % whole) / (double)whole;
    Complex point = {cos(angle), -sin(angle)};
    for (int64_t quarter = 0; quarter < 4 * part / whole; quarter++) {
        point = (Complex){point.im, -point.re};
    }
    return point;
}

static void compute_points(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Circle circle = *(const Circle *)data;
    int64_t point = circle.is_chirp ? (int64_t)((__int128)begin * begin % circle.whole) : begin;
    for (int64_t k = begin; k < end; k++) {
        circle.out[k] = times(circle.coarse[point >> circle.fine_bits],
                              circle.fine[point & ((1LL << circle.fine_bits) - 1)]);
        point += circle.is_chirp ? 2 * k + 1 : 1;
        point -= point >= circle.whole ? circle.whole : 0;
    }
}

// The roots of unity for a length, or its chirp.
static Complex *tabulate(Context *context, int64_t length, bool is_chirp) {
    Circle circle = {length << is_chirp, .is_chirp = is_chirp};
    circle.fine_bits = (64 - __builtin_clzll((uint64_t)circle.whole)) / 2;
    int64_t step = 1LL << circle.fine_bits;
    if (!(circle.out = scratch_buffer(context, length, sizeof(Complex))) ||
        !(circle.fine = scratch_buffer(context, 3 * step, sizeof(Complex)))) {
        return NULL;
    }
    circle.coarse = circle.fine + step;
    for (int64_t k = 0; k < step; k++) {
        circle.fine[k] = clockwise_turn(k, circle.whole);
    }
    for (int64_t k = 0; k * step < circle.whole; k++) {
        circle.coarse[k] = clockwise_turn(k * step, circle.whole);
    }
    return parallel_for(context, length, 5, compute_points, &circle) ? circle.out : NULL;
}

// False if a factor is too large. Fours come first, so that the span soon fills whole vectors.
static bool factorise(int64_t size, int *out_radices) {
    for (; size % 4 == 0; size /= 4) {
        *out_radices++ = 4;
    }
    for (int radix = 2; radix <= LARGEST_RADIX && size > 1; radix++) {
        for (; size % radix == 0; size /= radix) {
            *out_radices++ = radix;
        }
    }
    *out_radices = 0;
    return size == 1;
}

// False if the run must stop.
static bool run_pass(const Fourier *fourier, Butterflies pass) {
    int64_t groups = max_int(BUTTERFLIES_PER_POLL / pass.span, 1);
    for (; pass.first_group < pass.groups; pass.first_group += groups) {
        pass.end_group = min_int(pass.first_group + groups, pass.groups);
        for (pass.first = 0; pass.first < pass.span; pass.first = pass.end) {
            if ((pass.first || pass.first_group) && context_must_stop(fourier->context)) {
                return false;
            }
            pass.end = min_int(pass.first + BUTTERFLIES_PER_POLL, pass.span);
            fourier->kernel->run(&pass);
        }
    }
    return true;
}

// Stockham's algorithm, which moves between two buffers and leaves the result in `buffers[0]`. It
// takes `count` interleaved signals, and gives up when the run must stop.
static void transform(const Fourier *fourier, Complex *buffers[2], int64_t count) {
    int64_t span = 1;
    for (const int *radix = fourier->radices; *radix; span *= *radix++) {
        Butterflies pass = {
            buffers[0],   buffers[1], fourier->roots, *radix, fourier->size / (span * *radix),
            span * count, span};
        if (!run_pass(fourier, pass)) {
            return;
        }
        Complex *result = buffers[1];
        buffers[1] = buffers[0];
        buffers[0] = result;
    }
}

// The inverse transform in the middle is a forward one between two conjugations.
static void transform_by_chirp(const Fourier *fourier, Complex *buffers[2]) {
    int64_t length = fourier->batch->length;
    for (int64_t k = 0; k < fourier->size; k++) {
        buffers[0][k] = k < length ? times(buffers[0][k], fourier->chirp[k]) : (Complex){0};
    }
    transform(fourier, buffers, 1);
    for (int64_t k = 0; k < fourier->size; k++) {
        buffers[0][k] = conjugate(times(buffers[0][k], fourier->chirp_spectrum[k]));
    }
    transform(fourier, buffers, 1);
    for (int64_t k = 0; k < length; k++) {
        buffers[0][k] = times(conjugate(buffers[0][k]), fourier->chirp[k]);
    }
}

static void transform_signals(void *data, int64_t begin, int64_t end, int worker) {
    const Fourier *fourier = data;
    const FourierBatch *batch = fourier->batch;
    int64_t size = fourier->size;
    Complex *own = fourier->buffers + 2 * fourier->run * size * worker;
    Complex *buffers[2] = {own, own + fourier->run * size};
    for (int64_t first = begin; first < end; first += fourier->run) {
        int64_t count = min_int(fourier->run, end - first);
        for (int64_t i = 0; i < count; i++) {
            batch->read(batch->data, first + i, buffers[0] + i, count);
        }
        if (fourier->chirp) {
            transform_by_chirp(fourier, buffers);
        } else {
            transform(fourier, buffers, count);
        }
        for (int64_t i = 0; i < count; i++) {
            batch->write(batch->data, first + i, buffers[0] + i, count);
        }
    }
}

static bool prepare_chirp(Context *context, Fourier *fourier) {
    int64_t length = fourier->batch->length;
    int64_t size = fourier->size;
    if (!(fourier->chirp = tabulate(context, length, true)) ||
        !(fourier->chirp_spectrum = scratch_buffer(context, size, sizeof(Complex)))) {
        return false;
    }
    Complex *buffers[2] = {fourier->buffers, fourier->buffers + size};
    Complex scale = {1 / (double)size, 0};
    for (int64_t k = 0; k < size; k++) {
        int64_t distance = min_int(k, size - k);
        buffers[0][k] =
            distance < length ? times(conjugate(fourier->chirp[distance]), scale) : (Complex){0};
    }
    transform(fourier, buffers, 1);
    memcpy(fourier->chirp_spectrum, buffers[0], size * sizeof(Complex));
    return true;
}

// The smallest of 4, 5 or 6 times a power of two that is at least `least`.
static int64_t round_size(int64_t least) {
    for (int64_t power = 1;; power *= 2) {
        for (int64_t size = 4 * power; size <= 6 * power; size += power) {
            if (size >= least) {
                return size;
            }
        }
    }
}

// A power of two, to fill whole vectors, of signals that fit the first-level cache together.
static int64_t run_length(int64_t size) {
    int64_t run = LONGEST_RUN;
    while (run > 1 && run * size > RUN_ELEMENTS) {
        run /= 2;
    }
    return run;
}

bool fft_run(Context *context, bool tuned, const FourierBatch *batch) {
    Fourier fourier = {context, batch, tuned ? butterfly_kernel() : &butterfly_kernel_baseline,
                       batch->length};
    bool needs_chirp = !factorise(fourier.size, fourier.radices);
    if (needs_chirp) {
        fourier.size = round_size(2 * batch->length - 1);
        factorise(fourier.size, fourier.radices);
    }
    fourier.run = needs_chirp ? 1 : run_length(fourier.size);
    int workers = batch->count > 1 ? context->thread_count : 1;
    double cost = (needs_chirp ? 4 : 2) * (double)fourier.size * log2(2 * (double)fourier.size);
    return (fourier.buffers = scratch_buffer(context, fourier.run * fourier.size,
                                             sizeof(Complex[2]) * workers)) &&
           (fourier.roots = tabulate(context, fourier.size, false)) &&
           (!needs_chirp || prepare_chirp(context, &fourier)) &&
           parallel_for(context, batch->count, cost, transform_signals, &fourier);
}
