#include "kernels/math/post_transform.h"

#include <math.h>

// Scores of a smaller magnitude than `least` get no share.
static void softmax(double *scores, int64_t count, double least) {
    double highest = -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        highest = scores[i] > highest && fabs(scores[i]) >= least ? scores[i] : highest;
    }
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        scores[i] = fabs(scores[i]) < least ? 0 : exp(scores[i] - highest);
        sum += scores[i];
    }
    for (int64_t i = 0; i < count; i++) {
        scores[i] = sum == 0 ? 1 / (double)count : scores[i] / sum;
    }
}

// Winitzki's approximation to the inverse of erf. It is only good to three digits, but both ONNX's
// reference and ONNX Runtime define the transform by it.
static double probit(double probability) {
    static const double A = 0.147;
    double x = 2 * probability - 1;
    double logarithm = log1p(-x * x);
    double middle = 2 / (M_PI * A) + logarithm / 2;
    return copysign(M_SQRT2 * sqrt(sqrt(middle * middle - logarithm / A) - middle), x);
}

void post_transform(PostTransform transform, double *scores, int64_t count) {
    if (transform == TRANSFORM_SOFTMAX || transform == TRANSFORM_SOFTMAX_ZERO) {
        softmax(scores, count, transform == TRANSFORM_SOFTMAX ? 0 : 1e-7);
    } else if (transform == TRANSFORM_LOGISTIC && count == 2 && scores[0] == -scores[1]) {
        // Two classes with one margin share an exponential.
        int higher = scores[1] > 0;
        double odds = exp(-fabs(scores[1]));
        scores[higher] = 1 / (1 + odds);
        scores[!higher] = odds * scores[higher];
    } else if (transform != TRANSFORM_NONE) {
        for (int64_t i = 0; i < count; i++) {
            scores[i] =
                transform == TRANSFORM_PROBIT ? probit(scores[i]) : 1 / (1 + exp(-scores[i]));
        }
    }
}
