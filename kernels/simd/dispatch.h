// Chooses among the builds of the vector code.
//
// A vector file defines its table of kernels as `const Kernels SIMD_SYMBOL(name) = {...}`, and its
// header says `SIMD_DECLARE(Kernels, name)`. Portable code then calls `name()->kernel(...)`.
#pragma once

#include "vm/core/processor.h"

#define SIMD_PASTE(name, set) name##_##set
#define SIMD_EXPAND(name, set) SIMD_PASTE(name, set)
#define SIMD_SYMBOL(name) SIMD_EXPAND(name, SIMD_NAME)

#if defined(__x86_64__)
#define SIMD_DECLARE(Kernels, name)                                                                \
    extern const Kernels name##_baseline, name##_avx2, name##_avx512;                              \
    static inline const Kernels *name(void) {                                                      \
        static const Kernels *const BUILDS[] = {&name##_baseline, &name##_avx2, &name##_avx512};   \
        return BUILDS[instruction_set()];                                                          \
    }
#else
#define SIMD_DECLARE(Kernels, name)                                                                \
    extern const Kernels name##_baseline;                                                          \
    static inline const Kernels *name(void) { return &name##_baseline; }
#endif
