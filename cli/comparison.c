#include "cli/comparison.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/terminal.h"

typedef struct Distance {
    double relative; // the norm of the difference, over that of the float result
    double largest;
} Distance;

// Of values whose shapes differ.
static const Distance UNLIKE = {NAN, NAN};

static Distance distance_between(const tl_tensor *exact, const tl_tensor *found) {
    bool are_alike = exact->rank == found->rank;
    for (int i = 0; are_alike && i < exact->rank; i++) {
        are_alike = exact->dims[i] == found->dims[i];
    }
    if (!are_alike) {
        return UNLIKE;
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

// A stack of the parts of the two results that are yet to be compared.
typedef struct Pair {
    tl_value *values[2];
    struct Pair *next;
} Pair;

static bool push_fields(Session *session, tl_value *const values[2], Pair **stack) {
    bool done = true;
    for (size_t i = tl_field_count(values[0]); done && i-- > 0;) {
        Pair *pair = session_allocate(session, 1, sizeof *pair);
        if (!pair) {
            return false;
        }
        *pair = (Pair){.next = *stack};
        *stack = pair;
        for (int k = 0; done && k < 2; k++) {
            done = succeeded(session, tl_field_get(session->vm, values[k], i, &pair->values[k]));
        }
    }
    return done;
}

static bool compare_tensors(Session *session, tl_value *const values[2], size_t output) {
    tl_value *reals[2] = {0};
    tl_tensor views[2];
    // Strings have no distance.
    if (tl_tensor_view(session->vm, values[0], views) == TL_OK && views->dtype == TL_UTF8) {
        return true;
    }
    bool done = true;
    for (int k = 0; done && k < 2; k++) {
        done =
            succeeded(session, tl_tensor_convert(session->vm, values[k], TL_FLOAT64, &reals[k])) &&
            succeeded(session, tl_tensor_view(session->vm, reals[k], &views[k]));
    }
    if (done) {
        print_distance(session, output, distance_between(&views[0], &views[1]));
    }
    tl_value_release(reals[0]);
    tl_value_release(reals[1]);
    return done;
}

static bool compare_values(Session *session, tl_value *const values[2], Pair **stack,
                           size_t *count) {
    if (tl_value_kind(values[0]) != tl_value_kind(values[1]) ||
        tl_field_count(values[0]) != tl_field_count(values[1])) {
        print_distance(session, (*count)++, UNLIKE);
        return true;
    }
    return tl_value_kind(values[0]) == TL_TENSOR ? compare_tensors(session, values, (*count)++)
                                                 : push_fields(session, values, stack);
}

// Takes tensors depth first, as -o does.
static bool print_distances(Session *session, tl_value *const results[2]) {
    Pair *stack = NULL;
    size_t count = 0;
    bool done = compare_values(session, results, &stack, &count);
    while (stack) {
        Pair *pair = stack;
        stack = pair->next;
        done = done && compare_values(session, pair->values, &stack, &count);
        tl_value_release(pair->values[0]);
        tl_value_release(pair->values[1]);
        free(pair);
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
    bool done = print_distances(session, (tl_value *[]){floats->result, quantized->result});
    fputs(is_json ? "]" : "", stdout);
    return done;
}
