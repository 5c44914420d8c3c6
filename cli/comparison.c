#include "cli/comparison.h"

#include <math.h>
#include <stdio.h>

#include "cli/terminal.h"

// Both are NaN if the shapes differ.
typedef struct Distance {
    double relative; // the norm of the difference, over that of the float result
    double largest;
} Distance;

static Distance distance_between(const tl_tensor *exact, const tl_tensor *found) {
    for (int i = 0; i < exact->rank; i++) {
        if (exact->dims[i] != found->dims[i]) {
            return (Distance){NAN, NAN};
        }
    }
    double errors = 0;
    double squares = 0;
    double largest = 0;
    for (int64_t i = 0; i < exact->count; i++) {
        double a = ((const double *)exact->data)[i];
        double b = ((const double *)found->data)[i];
        double error = a == b || (isnan(a) && isnan(b)) ? 0 : fabs(a - b);
        errors += error * error;
        squares += isfinite(a) ? a * a : 0;
        largest = error > largest || isnan(error) ? error : largest;
    }
    return (Distance){errors == 0 ? 0 : sqrt(errors / squares), largest};
}

static void print_json_number(const char *before, double number) {
    fputs(before, stdout);
    if (isfinite(number)) {
        printf("%.4e", number);
    } else {
        fputs("null", stdout);
    }
}

static void print_distance(const Session *session, size_t output, Distance distance) {
    if (session->options.wants_json) {
        fputs(output ? ", " : "", stdout);
        print_json_number("{\"relative_error\": ", distance.relative);
        print_json_number(", \"largest_error\": ", distance.largest);
        fputs("}", stdout);
    } else {
        printf("output %-9zurelative error %.2g, largest error %.2g\n", output, distance.relative,
               distance.largest);
    }
}

// Takes tensors depth first, through tuples, whose nesting has a limit.
static bool print_distances(Session *session, tl_value *const results[2], size_t *count) {
    tl_vm *vm = session->vm;
    tl_kind kind = tl_value_kind(results[0]);
    size_t parts = kind == TL_TUPLE ? tl_field_count(results[0]) : kind == TL_TENSOR;
    bool done = true;
    for (size_t i = 0; done && i < parts; i++) {
        tl_value *pair[2] = {0};
        tl_tensor views[2];
        for (int k = 0; done && k < 2; k++) {
            done =
                kind == TL_TUPLE
                    ? succeeded(session, tl_field_get(vm, results[k], i, &pair[k]))
                    : succeeded(session, tl_tensor_convert(vm, results[k], TL_FLOAT64, &pair[k])) &&
                          succeeded(session, tl_tensor_view(vm, pair[k], &views[k]));
        }
        if (done && kind == TL_TUPLE) {
            done = print_distances(session, pair, count);
        } else if (done) {
            print_distance(session, (*count)++, distance_between(&views[0], &views[1]));
        }
        tl_value_release(pair[0]);
        tl_value_release(pair[1]);
    }
    return done;
}

bool print_comparison(Session *session, const Trial *floats, const Trial *quantized) {
    bool is_json = session->options.wants_json;
    if (is_json) {
        printf(", \"weight_bytes\": %zu, \"float_weight_bytes\": %zu, "
               "\"float_median_seconds\": %.4e, \"outputs\": [",
               quantized->weight_bytes, floats->weight_bytes, trial_median(floats));
    } else {
        print_duration("float call", trial_median(floats));
        print_duration("quantised call", trial_median(quantized));
        printf("speed           %7.2f times the float one\n",
               trial_median(floats) / trial_median(quantized));
        printf("weights         %7.2f MB, from %.2f MB\n", (double)quantized->weight_bytes / 1e6,
               (double)floats->weight_bytes / 1e6);
    }
    bool done =
        print_distances(session, (tl_value *[]){floats->result, quantized->result}, &(size_t){0});
    fputs(is_json ? "]" : "", stdout);
    return done;
}
