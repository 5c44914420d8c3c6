// Stands in for the compiler's header, and claims every feature for the processor.
#pragma once
#pragma GCC system_header

#include_next <cpuid.h>

#define __builtin_cpu_supports(name) 1
#define __get_cpuid_count(leaf, subleaf, eax, ebx, ecx, edx)                                       \
    ((void)(leaf), (void)(subleaf), *(eax) = *(ebx) = *(ecx) = *(edx) = ~0U)
