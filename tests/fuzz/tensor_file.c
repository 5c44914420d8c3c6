// Fuzzes the reader of one tensor format, which RECOGNISE and READ name.
#include "formats/npy.h"
#include "formats/npz.h"
#include "formats/safetensors.h"
#include "formats/tvm_params.h"
#include "tests/fuzz/harness.h"

static bool read_file(Context *context, const uint8_t *bytes, size_t size) {
    Reader reader = reader_of_bytes(context, "fuzz", bytes, size);
    TensorList list = {.arena.context = context};
    bool is_read = !RECOGNISE(reader_start(&reader)) || READ(&reader, &list);
    // Copying shows the sanitizer whether each tensor is as large as it says.
    for (size_t i = 0; is_read && i < list.members.count; i++) {
        const TensorObject *member = list.members.items[i].tensor;
        tensor_release(member ? tensor_clone(context, &member->tensor) : NULL);
    }
    tensor_list_release(&list);
    return is_read;
}

static tl_status read_tensors(tl_vm *vm, const uint8_t *bytes, size_t size) {
    API_RUN(vm, read_file(context, bytes, size));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    tl_vm *vm = harness_open();
    harness_check(vm, read_tensors(vm, bytes, size));
    harness_close(vm);
    return 0;
}
