#include "kernels/svm/coupling.h"

#include <math.h>
#include <stdbool.h>

// libsvm stops this early, so its results are those of the iteration and not of the limit.
enum { MOST_SWEEPS = 100 };
static const double TOLERANCE = 0.005;

// The probabilities p minimise p' Q p.
static void fill_objective(const double *wins, int64_t classes, double *q) {
    for (int64_t i = 0; i < classes; i++) {
        q[i * classes + i] = 0;
    }
    for (int64_t i = 0; i < classes; i++) {
        for (int64_t j = i + 1; j < classes; j++, wins++) {
            double loses = 1 - *wins;
            q[i * classes + i] += loses * loses;
            q[j * classes + j] += *wins * *wins;
            q[i * classes + j] = q[j * classes + i] = -loses * *wins;
        }
    }
}

static void add_multiple(double *to, const double *row, double factor, int64_t count) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        to[i] += factor * row[i];
    }
}

// A sweep solves for each probability in turn. They are divided by their sum only after it, which
// changes nothing, since the steps scale with them.
void couple_probabilities(const double *wins, int64_t classes, double *scratch,
                          double *out_probabilities) {
    double *q = scratch;
    double *gradient = q + classes * classes; // Q p
    double *reciprocals = gradient + classes; // of Q's diagonal
    double *p = out_probabilities;
    fill_objective(wins, classes, q);
    for (int64_t i = 0; i < classes; i++) {
        p[i] = 1;
        gradient[i] = 0;
        reciprocals[i] = 1 / q[i * classes + i];
    }
    for (int64_t i = 0; i < classes; i++) {
        add_multiple(gradient, q + i * classes, 1, classes);
    }
    double sum = (double)classes;
    for (int sweep = 0;; sweep++) {
        double objective = 0;
        double scale = 1 / sum;
        for (int64_t i = 0; i < classes; i++) {
            p[i] *= scale;
            gradient[i] *= scale;
            objective += p[i] * gradient[i];
        }
        bool is_far = false;
        for (int64_t i = 0; i < classes; i++) {
            is_far |= fabs(gradient[i] - objective) >= TOLERANCE / (double)classes;
        }
        if (isnan(objective)) {
            add_multiple(p, gradient, NAN, classes);
        }
        if (!is_far || sweep == MOST_SWEEPS) {
            return;
        }
        sum = 1;
        for (int64_t i = 0; i < classes; i++) {
            double step = (objective / sum - gradient[i]) * reciprocals[i];
            objective += step * (step * q[i * classes + i] + 2 * gradient[i]);
            p[i] += step;
            sum += step;
            add_multiple(gradient, q + i * classes, step, classes);
        }
    }
}
