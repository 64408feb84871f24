// The module is built for any x86-64. A hot loop is also built for wider vectors, and the loader
// picks the widest that the processor has.
#pragma once

#if defined(__x86_64__) && defined(__linux__) && defined(__GNUC__) && !defined(__clang__) &&       \
    __GNUC__ >= 12
#define SOT_WIDE_CODE __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define SOT_WIDE_CODE
#endif
