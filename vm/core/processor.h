// The instruction set that the processor offers, and a way to build a plain loop for each.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "vm/core/sanitizer.h"

typedef enum InstructionSet {
    INSTRUCTIONS_BASELINE, // SSE2 or NEON
    INSTRUCTIONS_AVX2,
    INSTRUCTIONS_AVX512,
} InstructionSet;

// The best that the processor's features allow.
InstructionSet detect_instruction_set(void);

extern atomic_int detected_instruction_set; // negative until then

static inline InstructionSet instruction_set(void) {
    int set = atomic_load_explicit(&detected_instruction_set, memory_order_relaxed);
    return __builtin_expect(set >= 0, 1) ? (InstructionSet)set : detect_instruction_set();
}

enum { WIDEST_VECTOR = 64 }; // bytes

// With a sanitizer's checks in each copy, inlining the kernels would take minutes to compile.
#ifdef SANITIZE_ADDRESSES
#define ALWAYS_INLINE __attribute__((unused)) static
#else
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#endif
#define UNBRACKETED(...) __VA_ARGS__

// Precedes the body of a loop over [begin, end), which the compiler is to vectorise, and defines
// `name(parameters..., count)`. Whole blocks go to a build for the best instruction set, which
// stays small because it has no tail, and the rest to the baseline's. `block` is a power of two.
#define WIDE_LOOP(name, block, parameters, arguments)                                              \
    ALWAYS_INLINE void name##_part(UNBRACKETED parameters, int64_t begin, int64_t end);            \
    WIDE_DRIVER(name, (int64_t)(block), parameters, arguments)                                     \
    ALWAYS_INLINE void name##_part(UNBRACKETED parameters, int64_t begin, int64_t end)

// Files named *_simd.c are already built for each instruction set as a whole.
#if defined(__x86_64__) && !defined(SIMD_NAME)
#define WIDE_BUILD(name, part, features, block, parameters, arguments)                             \
    __attribute__((target(features))) static void name(UNBRACKETED parameters, int64_t count) {    \
        part(UNBRACKETED arguments, 0, count & -block);                                            \
    }
#define WIDE_DRIVER(name, block, parameters, arguments)                                            \
    WIDE_BUILD(name##_avx2, name##_part, "avx2", block, parameters, arguments)                     \
    WIDE_BUILD(name##_avx512, name##_part, "avx512bw,avx512dq,avx512vl", block, parameters,        \
               arguments)                                                                          \
    static inline void name(UNBRACKETED parameters, int64_t count) {                               \
        InstructionSet set = count < block ? INSTRUCTIONS_BASELINE : instruction_set();            \
        if (set != INSTRUCTIONS_BASELINE) {                                                        \
            (set == INSTRUCTIONS_AVX2 ? name##_avx2 : name##_avx512)(UNBRACKETED arguments,        \
                                                                     count);                       \
        }                                                                                          \
        name##_part(UNBRACKETED arguments, set == INSTRUCTIONS_BASELINE ? 0 : count & -block,      \
                    count);                                                                        \
    }
#else
#define WIDE_DRIVER(name, block, parameters, arguments)                                            \
    static inline void name(UNBRACKETED parameters, int64_t count) {                               \
        name##_part(UNBRACKETED arguments, 0, count);                                              \
    }
#endif
