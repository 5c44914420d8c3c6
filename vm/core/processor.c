#include "vm/core/processor.h"

#include <stdlib.h>
#include <string.h>

static InstructionSet best_supported(void) {
#if defined(__x86_64__)
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl")) {
        return INSTRUCTIONS_AVX512;
    }
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        return INSTRUCTIONS_AVX2;
    }
#endif
    return INSTRUCTIONS_BASELINE;
}

atomic_int detected_instruction_set = -1;

InstructionSet detect_instruction_set(void) {
    static const char *const NAMES[] = {"baseline", "avx2", "avx512"};
    const char *ceiling = getenv("TVMLITE_SIMD");
    InstructionSet best = best_supported();
    InstructionSet set = ceiling ? INSTRUCTIONS_BASELINE : best;
    while (set < best && strcmp(ceiling, NAMES[set]) != 0) {
        set++;
    }
    atomic_store_explicit(&detected_instruction_set, (int)set, memory_order_relaxed);
    return set;
}

bool has_byte_products(void) {
#if defined(__x86_64__)
    return instruction_set() == INSTRUCTIONS_AVX512 && __builtin_cpu_supports("avx512vnni");
#else
    return false;
#endif
}

bool has_spare_adders(void) {
#if defined(__x86_64__)
    return instruction_set() == INSTRUCTIONS_AVX512 && __builtin_cpu_is("amd");
#else
    return false;
#endif
}
