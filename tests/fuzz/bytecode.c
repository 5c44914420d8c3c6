// Fuzzes the bytecode loader and the verifier behind a right checksum, and runs what they accept.
#include <stdlib.h>

#include "tests/fuzz/harness.h"
#include "tests/support/reseal.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    void *sealed = malloc(size);
    memcpy(sealed, bytes, size);
    tbc_reseal(sealed, size);
    harness_run_module("fuzz.tbc", sealed, size);
    free(sealed);
    return 0;
}
