#include "tests/support/made_up.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "vm/value/tensor.h"

enum { PERIOD = 7 };

// Repeats a few elements, by doubling what is there.
static void fill(const tl_tensor *tensor, Elements elements) {
    static const double PATTERNS[][PERIOD] = {
        [ELEMENTS_SMALL] = {1, 1, 0, 1.25, 1, 0.5, 1},
        [ELEMENTS_EXTREME] = {-1, 3, INFINITY, 0, -INFINITY, NAN, 100},
    };
    size_t size = tl_dtype_size(tensor->dtype);
    size_t total = (size_t)tensor->count * size;
    size_t done = (size_t)(tensor->count < PERIOD ? tensor->count : PERIOD) * size;
    dtype_convert(tensor->data, (DType)tensor->dtype, PATTERNS[elements], DTYPE_FLOAT64,
                  done / size);
    for (char *data = tensor->data; done < total; done *= 2) {
        memcpy(data + done, data, done < total - done ? done : total - done);
    }
}

static tl_status make_tensor(tl_vm *vm, const tl_type *type, Recipe recipe, tl_value **out_value) {
    tl_tensor tensor = {0};
    tl_status status = tl_type_view(vm, type, &tensor);
    int64_t dims[MAX_RANK];
    bool has_rank = tensor.rank >= 0;
    tensor.rank = has_rank ? tensor.rank : 2;
    for (int i = 0; i < tensor.rank; i++) {
        dims[i] = !has_rank || tensor.dims[i] < 0 ? recipe.unknown_size : tensor.dims[i];
    }
    tensor.dims = dims;
    status = status ? status : tl_tensor_create(vm, &tensor, out_value);
    if (status == TL_OK && tl_tensor_view(vm, *out_value, &tensor) == TL_OK) {
        fill(&tensor, recipe.elements);
    }
    return status;
}

static void release_all(tl_value **values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        tl_value_release(values[i]);
    }
    free(values);
}

static tl_status make_value(tl_vm *vm, const tl_type *type, Recipe recipe, tl_value **out_value) {
    bool is_sequence = tl_type_kind(type) == TL_SEQUENCE;
    if (tl_type_kind(type) != TL_TUPLE && !is_sequence) {
        return make_tensor(vm, type, recipe, out_value);
    }
    size_t count = is_sequence ? 3 : 0;
    while (tl_type_item(type, count)) {
        count++;
    }
    tl_value **fields = calloc(count + 1, sizeof(tl_value *));
    tl_status status = TL_OK;
    for (size_t i = 0; i < count && status == TL_OK; i++) {
        status = make_value(vm, tl_type_item(type, is_sequence ? 0 : i), recipe, &fields[i]);
    }
    status =
        status ? status
               : (is_sequence ? tl_sequence_create : tl_tuple_create)(vm, fields, count, out_value);
    release_all(fields, count);
    return status;
}

tl_status bind_made_up(tl_vm *vm, const tl_function *function, Recipe recipe) {
    tl_status status = TL_OK;
    for (size_t i = 1; i < tl_parameter_count(function) && status == TL_OK; i++) {
        const tl_type *type = tl_parameter_type(function, i);
        tl_value *tensor = NULL;
        if (tl_type_kind(type) == TL_TENSOR) {
            status = make_tensor(vm, type, recipe, &tensor);
            status =
                status ? status : tl_bind(vm, function, tl_parameter_name(function, i), tensor);
        }
        tl_value_release(tensor);
    }
    return status;
}

tl_status call_made_up(tl_vm *vm, const tl_function *function, Recipe recipe,
                       tl_value **out_result) {
    tl_value **arguments = calloc(tl_parameter_count(function) + 1, sizeof(tl_value *));
    size_t count = 0;
    tl_status status = TL_OK;
    *out_result = NULL;
    for (size_t i = 0; i < tl_parameter_count(function) && status == TL_OK; i++) {
        if (!tl_parameter_is_bound(function, i)) {
            status = make_value(vm, tl_parameter_type(function, i), recipe, &arguments[count++]);
        }
    }
    status = status ? status : tl_call(vm, function, arguments, count, out_result);
    release_all(arguments, count);
    return status;
}
