#include "kernels/svm/similarities.h"

#include "kernels/math/transcendental.h"
#include "vm/core/sizes.h"

// Long sums are made in blocks, which keeps their error small.
enum { TILE_ROWS = 4, TILE_VECTORS = 2, DEPTH_BLOCK = 256 };

ALWAYS_INLINE void distance_tile(const PanelDistances *job, int64_t row, int64_t column, int rows,
                                 int vectors) {
    const float *x = job->rows + row * job->depth;
    for (int64_t first = 0; first == 0 || first < job->depth; first += DEPTH_BLOCK) {
        Floats sums[TILE_ROWS][TILE_VECTORS] = {0};
        for (int64_t k = first, end = min_int(first + DEPTH_BLOCK, job->depth); k < end; k++) {
            UNROLLED for (int i = 0; i < rows * vectors; i++) {
                Floats difference =
                    load(job->panel + k * job->width + column + (int64_t)(i % vectors) * LANES) -
                    x[i / vectors * job->depth + k];
                Floats *sum = &sums[i / vectors][i % vectors];
                *sum = multiply_add(difference, difference, *sum);
            }
        }
        UNROLLED for (int i = 0; i < rows * vectors; i++) {
            float *out = job->out + (row + i / vectors) * job->out_stride + column +
                         (int64_t)(i % vectors) * LANES;
            Floats sum = sums[i / vectors][i % vectors];
            store(out, first ? load(out) + sum : sum);
        }
    }
}

ALWAYS_INLINE void distance_rows(const PanelDistances *job, int64_t row, int rows) {
    int64_t column = 0;
    for (; column + (int64_t)TILE_VECTORS * LANES <= job->width;
         column += (int64_t)TILE_VECTORS * LANES) {
        distance_tile(job, row, column, rows, TILE_VECTORS);
    }
    if (column < job->width) {
        distance_tile(job, row, column, rows, 1);
    }
}

static void squared_distances(const PanelDistances *job) {
    int64_t row = 0;
    for (; row + TILE_ROWS <= job->row_count; row += TILE_ROWS) {
        distance_rows(job, row, TILE_ROWS);
    }
    for (; row < job->row_count; row++) {
        distance_rows(job, row, 1);
    }
}

ALWAYS_INLINE Floats raise_to(Floats base, float degree) {
    Floats power = splat(1);
    if (degree >= 0 && degree <= INT16_MAX && degree == (float)(int)degree) {
        for (int bits = (int)degree; bits; bits >>= 1, base *= base) {
            power = bits & 1 ? power * base : power;
        }
        return power;
    }
    for (int i = 0; i < LANES; i++) {
        power[i] = powf(base[i], degree);
    }
    return power;
}

ALWAYS_INLINE Floats kernel_value(SvmKernel kernel, Floats x) {
    if (kernel.kind == KERNEL_RBF) {
        return vector_exp(x * -kernel.gamma);
    }
    x = multiply_add(x, splat(kernel.gamma), splat(kernel.coef0));
    return kernel.kind == KERNEL_SIGMOID ? vector_tanh(x)
           : kernel.degree == 3          ? x * x * x
                                         : raise_to(x, kernel.degree);
}

// The first sum is made along with the values, which are stored only if there are more.
ALWAYS_INLINE void weigh_rows(SvmKernel kernel, WeightedSums job) {
    int64_t whole = job.vector_count & -LANES;
    int rest = (int)(job.vector_count - whole);
    for (int64_t row = 0; row < job.row_count;
         row++, job.values += job.value_stride, job.sums += job.sum_stride) {
        const float *weights = job.coefficients;
        Floats last =
            rest ? choose(lane_numbers() < rest,
                          kernel_value(kernel, load_some(job.values + whole, rest)), splat(0))
                 : splat(0);
        Floats sum = last * load_some(weights + whole, rest);
        for (int64_t i = 0; i < whole; i += LANES) {
            Floats value = kernel_value(kernel, load(job.values + i));
            sum = multiply_add(value, load(weights + i), sum);
            if (job.sum_count > 1) {
                store(job.values + i, value);
            }
        }
        job.sums[0] += sum_lanes(sum);
        for (int64_t k = 1; k < job.sum_count; k++) {
            weights += job.coefficient_stride;
            sum = last * load_some(weights + whole, rest);
            for (int64_t i = 0; i < whole; i += LANES) {
                sum = multiply_add(load(job.values + i), load(weights + i), sum);
            }
            job.sums[k] += sum_lanes(sum);
        }
    }
}

// The loop is compiled for each kind, and for the usual degree.
static void add_weighted(const SvmKernel *kernel, const WeightedSums *job) {
    if (kernel->kind == KERNEL_RBF) {
        weigh_rows((SvmKernel){KERNEL_RBF, kernel->gamma}, *job);
    } else if (kernel->kind == KERNEL_SIGMOID) {
        weigh_rows((SvmKernel){KERNEL_SIGMOID, kernel->gamma, kernel->coef0}, *job);
    } else if (kernel->degree == 3) {
        weigh_rows((SvmKernel){KERNEL_POLYNOMIAL, kernel->gamma, kernel->coef0, 3}, *job);
    } else {
        weigh_rows((SvmKernel){KERNEL_POLYNOMIAL, kernel->gamma, kernel->coef0, kernel->degree},
                   *job);
    }
}

const SimilarityLoops SIMD_SYMBOL(similarity_loops) = {squared_distances, add_weighted};
