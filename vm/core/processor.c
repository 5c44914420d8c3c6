#include "vm/core/processor.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif
#include <stdlib.h>
#include <string.h>

static InstructionSet best_supported(void) {
#if defined(__x86_64__)
    __builtin_cpu_init();
    unsigned leaf[4] = {0};
    bool has_f16c = __get_cpuid(1, &leaf[0], &leaf[1], &leaf[2], &leaf[3]) && leaf[2] & bit_F16C;
    if (has_f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        bool has_avx512 = __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
        return has_avx512 ? INSTRUCTIONS_AVX512 : INSTRUCTIONS_AVX2;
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
