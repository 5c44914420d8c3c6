#include "vm/value/dtype.h"

static const char *const NAMES[DTYPE_COUNT] = {
    "bool",   "int8",   "int16",   "int32",    "int64",   "uint8",   "uint16",
    "uint32", "uint64", "float16", "bfloat16", "float32", "float64", "utf8",
};

const char *dtype_name(DType dtype) { return NAMES[dtype]; }

bool dtype_from_name(const char *name, size_t length, DType *out_dtype) {
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        if (strlen(NAMES[dtype]) == length && memcmp(NAMES[dtype], name, length) == 0) {
            *out_dtype = dtype;
            return true;
        }
    }
    return false;
}

double element_as_real(const void *data, DType dtype, int64_t index) {
    double value = 0;
    dtype_convert(&value, DTYPE_FLOAT64, (const char *)data + index * dtype_size(dtype), dtype, 1);
    return value;
}

int64_t element_as_int(const void *data, DType dtype, int64_t index) {
    int64_t value = 0;
    dtype_convert(&value, DTYPE_INT64, (const char *)data + index * dtype_size(dtype), dtype, 1);
    return value;
}

void element_set_real(void *data, DType dtype, int64_t index, double value) {
    dtype_convert((char *)data + index * dtype_size(dtype), dtype, &value, DTYPE_FLOAT64, 1);
}

void element_set_int(void *data, DType dtype, int64_t index, int64_t value) {
    dtype_convert((char *)data + index * dtype_size(dtype), dtype, &value, DTYPE_INT64, 1);
}
