#include "vm/core/processor.h"

#include <stdlib.h>
#include <string.h>

#include "vm/core/arena.h"
#include "vm/core/features.h"

#if defined(__x86_64__)
#include <cpuid.h>

enum { EAX, EBX, ECX, EDX };

// For the features that not every compiler has a name for.
static bool has_cpuid_bit(unsigned leaf, unsigned subleaf, int word, unsigned bit) {
    unsigned words[4] = {0};
    __get_cpuid_count(leaf, subleaf, &words[EAX], &words[EBX], &words[ECX], &words[EDX]);
    return words[word] & bit;
}

static unsigned supported_features(void) {
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !has_cpuid_bit(1, 0, ECX, bit_F16C)) {
        return 0;
    }
    bool has_avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
    return FEATURE_AVX2 | (has_avx512 ? FEATURE_AVX512 : 0) |
           (has_cpuid_bit(7, 1, EAX, bit_AVXVNNI) ? FEATURE_AVX_VNNI : 0) |
           (__builtin_cpu_supports("avx512vnni") ? FEATURE_AVX512_VNNI : 0);
}
#elif defined(__aarch64__)
#include "vm/system/system.h"

static unsigned supported_features(void) {
    enum { DOT_PRODUCT_CAPABILITY = 1 << 20 };
    return system_processor_capabilities() & DOT_PRODUCT_CAPABILITY ? FEATURE_NEON_DOT : 0;
}
#else
static unsigned supported_features(void) { return 0; }
#endif

static unsigned allowed_features(void) {
    static const struct {
        const char *name;
        unsigned features;
    } CEILINGS[] = {
        {"baseline", 0},
        {"avx2", FEATURE_AVX2},
        {"avxvnni", FEATURE_AVX2 | FEATURE_AVX_VNNI},
        {"avx512bw", FEATURE_AVX2 | FEATURE_AVX512},
    };
    const char *ceiling = getenv("TVMLITE_SIMD");
    for (size_t i = 0; ceiling && i < COUNT_OF(CEILINGS); i++) {
        if (strcmp(ceiling, CEILINGS[i].name) == 0) {
            return CEILINGS[i].features;
        }
    }
    return ~0U;
}

unsigned processor_features(void) {
    static atomic_int detected = -1;
    int features = atomic_load_explicit(&detected, memory_order_relaxed);
    if (features < 0) {
        features = (int)(supported_features() & allowed_features());
        atomic_store_explicit(&detected, features, memory_order_relaxed);
    }
    return (unsigned)features;
}

atomic_int detected_instruction_set = -1;

InstructionSet detect_instruction_set(void) {
    unsigned features = processor_features();
    InstructionSet set = features & FEATURE_AVX512 ? INSTRUCTIONS_AVX512
                         : features & FEATURE_AVX2 ? INSTRUCTIONS_AVX2
                                                   : INSTRUCTIONS_BASELINE;
    atomic_store_explicit(&detected_instruction_set, (int)set, memory_order_relaxed);
    return set;
}
