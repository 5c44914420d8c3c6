#include "assembler/syntax/constants.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

const char *literal_suffix(DType dtype) {
    static const char *const SUFFIXES[DTYPE_COUNT] = {
        "", "i8", "i16", "", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f", "f64", "u8",
    };
    return SUFFIXES[dtype];
}

// The fewest digits that round to the same element. Up to six, %g keeps plain numbers plain.
static Label real_label(double value, DType dtype) {
    Label digits = {"nan"};
    for (int precision = FLT_DIG; !isnan(value) && precision <= DBL_DECIMAL_DIG; precision++) {
        digits = (Label){""};
        label_append(&digits, "%.*g", precision, value);
        double element;
        element_set_real(&element, dtype, 0, strtod(digits.text, NULL));
        if (element_as_real(&element, dtype, 0) == value) {
            break;
        }
    }
    return digits;
}

static void print_element(Text *text, const Tensor *tensor, int64_t index) {
    DType dtype = tensor->dtype;
    int64_t integer = element_as_int(tensor->data, dtype, index);
    if (dtype_in(dtype, FLOATS)) {
        text_format(text, "%s",
                    real_label(element_as_real(tensor->data, dtype, index), dtype).text);
    } else if (dtype == DTYPE_BOOL) {
        text_format(text, "%s", integer ? "True" : "False");
    } else if (dtype == DTYPE_UINT64) {
        text_format(text, "%" PRIu64, (uint64_t)integer);
    } else {
        text_format(text, "%" PRId64, integer);
    }
    text_format(text, "%s", literal_suffix(dtype));
}

static void print_from(Text *text, const Tensor *tensor, int axis, int64_t *next) {
    if (axis == tensor->rank) {
        print_element(text, tensor, (*next)++);
        return;
    }
    for (int64_t i = 0; i < tensor->dims[axis]; i++) {
        text_format(text, i ? ", " : "[");
        print_from(text, tensor, axis + 1, next);
    }
    text_format(text, "]");
}

void print_constant(Text *text, const Tensor *tensor) {
    if (tensor->count) {
        print_from(text, tensor, 0, &(int64_t){0});
        return;
    }
    for (int i = 0; i < tensor->rank; i++) {
        text_format(text, "%s%" PRId64, i ? ", " : "zeros(shape=[", tensor->dims[i]);
    }
    text_format(text, "], dtype=\"%s\")", dtype_name(tensor->dtype));
}
