// Bytecode files and listings of the sample module.
#include "vm/tbc/tbc.h"

#include "tests/support/reseal.h"
#include "tests/support/suite.h"
#include "tests/unit/bytecode/sample.h"
#include "vm/bytecode/disassemble.h"
#include "vm/bytecode/verify.h"

enum { HEADER_SIZE = 32 };

static Text save(Module *module) {
    ck_assert(module_verify(&sample.context, module));
    Writer writer = writer_to_memory(&sample.context);
    ck_assert(tbc_save(&writer, module));
    Text bytes = writer.pending;
    writer.pending = (Text){0};
    ck_assert(writer_finish(&writer, true));
    return bytes;
}

static Module *load(const char *bytes, size_t size, const OpTable *ops) {
    Reader reader = reader_of_bytes(&sample.context, "sample.tbc", bytes, size);
    return tbc_load(&reader, ops);
}

static Text list(const Module *module) {
    Text listing = {.context = &sample.context};
    module_disassemble(&listing, module);
    ck_assert(!listing.failed);
    return listing;
}

static const char LISTING[] =
    "// sample.tir, with 20 bytes of constants\n"
    "\n"
    "type List[T0]\n"
    "    Cons(T0, List[T0])\n"
    "    Nil\n"
    "\n"
    "def @main(%x: Tensor[(n), float32], %count: int32) -> int32\n"
    "    r0 = %x                                     : Tensor[(n), float32]\n"
    "    r1 = %count, bound to 7                     : int32\n"
    "    // 1: first line\n"
    "    r2 = constant [1, 2.5, -3, 4]               : Tensor[(4), float32]\n"
    "    r3 = blend r0, r2, mode=\"hard\", axes=[0, -1] : Tensor[(4), float32]\n"
    "    r4 = check r3                               : Tensor[(n), float32]\n"
    "    r5 = tuple r1, r3                           : (int32, Tensor[(4), float32])\n"
    "    r6 = project r5.0                           : int32\n"
    "    r7 = construct Nil                          : List[int32]\n"
    "    r8 = construct Cons r6, r7                  : List[int32]\n"
    "    r9 = is Cons r8                             : bool\n"
    "    branch r9, else11\n"
    "    r10 = field Cons.0 r8                       : int32\n"
    "    jump r10, end12\n"
    "  else11:\n"
    "    jump r1, end12\n"
    "  end12:\n"
    "    r11 = join                                  : int32\n"
    "    r12 = ref_new r11                           : ref(int32)\n"
    "    r13 = ref_write r12, r1                     : ()\n"
    "    r14 = ref_read r12                          : int32\n"
    "    r15 = closure @loop#1 r9                    : fn (int32) -> int32\n"
    "    r16 = call_value r15, r14                   : int32\n"
    "    r17 = call @outside r16                     : int32\n"
    "    branch r9, else21\n"
    "    tail_call @outside r17\n"
    "  else21:\n"
    "    fail r8\n"
    "\n"
    "def @loop#1(%i: int32) -> int32\n"
    "    r0 = %i                                     : int32\n"
    "    r1 = capture 0                              : bool\n"
    "    // 2: second line\n"
    "    branch r1, else2\n"
    "    return r0\n"
    "  else2:\n"
    "    r2 = self                                   : fn (int32) -> int32\n"
    "    tail_call_value r2, r0\n"
    "\n"
    "extern def @outside(%i: int32) -> int32\n";

START_TEST(a_module_survives_a_round_trip) {
    sample.module->names_are_hints = true;
    Text bytes = save(sample.module);
    Module *loaded = load(bytes.data, bytes.size, &SAMPLE_OPS);
    ck_assert(loaded && loaded->is_verified && loaded->names_are_hints);
    ck_assert_str_eq(loaded->source.text, "first line\n  second line");
    ck_assert_str_eq(loaded->sites.items[1].function, "%loop");
    Text listing = list(loaded);
    ck_assert_str_eq(listing.data, LISTING);
    Text again = save(loaded);
    ck_assert_uint_eq(again.size, bytes.size);
    ck_assert_mem_eq(again.data, bytes.data, bytes.size);
    text_release(&again);
    text_release(&listing);
    text_release(&bytes);
    module_release(loaded);
}

START_TEST(equal_constants_are_stored_once) {
    Module *module = sample.module;
    TensorObject *copy = tensor_clone(&sample.context, &module->constants.items[1]->tensor);
    ck_assert(module_add_constant(module, copy, &sample.bindings[1]));
    tensor_release(copy);
    Text bytes = save(module);
    Module *loaded = load(bytes.data, bytes.size, &SAMPLE_OPS);
    ck_assert_uint_eq(loaded->constants.count, 2);
    ck_assert_uint_eq(loaded->functions.items[MAIN].bindings[1], 1);
    text_release(&bytes);
    module_release(loaded);
}

START_TEST(files_outlive_changes_to_the_operator_table) {
    Text bytes = save(sample.module);
    Op family[] = {*op_find(&SAMPLE_OPS, "fill"), *op_find(&SAMPLE_OPS, "blend"), {0}};
    OpTable table = {(const Op *const[]){family, NULL}};
    family[1].attrs = ATTRS(INT_ATTR("added", 0, 9), OPTIONAL_ATTR("axes", ATTR_INTS, 0),
                            REAL_ATTR("gain", 2), STRING_ATTR("mode", ""), INT_ATTR("steps", 0, 5));
    Module *loaded = load(bytes.data, bytes.size, &table);
    const Attr *attrs = loaded->operators.items[0].attrs;
    ck_assert(attrs[0].integer == 9 && attrs[1].ints[1] == -1 && attrs[2].real == 1);
    module_release(loaded);

    family[1].attrs = NULL;
    ck_assert(!load(bytes.data, bytes.size, &table));
    expect_failure(STATUS_PROGRAM, "gives blend the attribute steps, which this tvmlite lacks");
    family[1].name = "mix";
    ck_assert(!load(bytes.data, bytes.size, &table));
    expect_failure(STATUS_PROGRAM, "uses the operator blend");
    text_release(&bytes);
}

START_TEST(any_changed_byte_is_noticed) {
    Text bytes = save(sample.module);
    for (size_t i = 0; i < bytes.size; i++) {
        bytes.data[i] ^= 0x10;
        ck_assert(!load(bytes.data, bytes.size, &SAMPLE_OPS));
        expect_failure(STATUS_PROGRAM, i < HEADER_SIZE ? "sample.tbc" : "checksum");
        bytes.data[i] ^= 0x10;
    }
    text_release(&bytes);
}

START_TEST(any_truncation_is_noticed_even_when_resealed) {
    Text bytes = save(sample.module);
    for (size_t size = bytes.size - 1; size >= 4; size--) {
        ck_assert(!load(bytes.data, size, &SAMPLE_OPS));
        expect_failure(STATUS_PROGRAM, "truncated");
        tbc_reseal(bytes.data, size);
        ck_assert(!load(bytes.data, size, &SAMPLE_OPS));
        expect_failure(STATUS_PROGRAM, "truncated");
    }
    text_release(&bytes);
}

static const unsigned char FLIPS[] = {1, 2, 3, 4, 8, 0x80, 0xff};

// The memory limit shows that no size in the file is believed.
START_TEST(resealed_damage_is_refused_or_harmless) {
    Text bytes = save(sample.module);
    heap_set_limit(sample.context.heap, 1 << 20);
    size_t refused = 0;
    for (size_t i = HEADER_SIZE; i < bytes.size; i++) {
        bytes.data[i] ^= FLIPS[_i];
        tbc_reseal(bytes.data, bytes.size);
        Module *loaded = load(bytes.data, bytes.size, &SAMPLE_OPS);
        if (loaded) {
            Text listing = list(loaded);
            text_release(&listing);
            module_release(loaded);
        } else {
            expect_failure(STATUS_PROGRAM, "");
            ck_assert(!strstr(sample.context.status.frames[0].message, "checksum"));
            refused++;
        }
        bytes.data[i] ^= FLIPS[_i];
    }
    ck_assert_uint_gt(refused, bytes.size / 2);
    text_release(&bytes);
}

START_TEST(running_out_of_memory_is_a_status) {
    Text bytes = save(sample.module);
    Heap *heap = sample.context.heap;
    Module *loaded = NULL;
    for (size_t limit = heap_bytes_in_use(heap); !loaded; limit += 64) {
        heap_set_limit(heap, limit);
        loaded = load(bytes.data, bytes.size, &SAMPLE_OPS);
        expect_failure(STATUS_MEMORY, "out of memory");
    }
    module_release(loaded);
    text_release(&bytes);
}

START_TEST(names_cannot_steer_a_terminal) {
    sample.module->functions.items[MAIN].name = "a\x1b[2J\nb";
    ck_assert(module_verify(&sample.context, sample.module));
    Text listing = list(sample.module);
    ck_assert(strstr(listing.data, "def @a?[2J?b("));
    text_release(&listing);
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, sample_open, sample_close);
    tcase_add_test(tests, a_module_survives_a_round_trip);
    tcase_add_test(tests, equal_constants_are_stored_once);
    tcase_add_test(tests, files_outlive_changes_to_the_operator_table);
    tcase_add_test(tests, any_changed_byte_is_noticed);
    tcase_add_test(tests, any_truncation_is_noticed_even_when_resealed);
    tcase_add_loop_test(tests, resealed_damage_is_refused_or_harmless, 0, COUNT_OF(FLIPS));
    tcase_add_test(tests, running_out_of_memory_is_a_status);
    tcase_add_test(tests, names_cannot_steer_a_terminal);
}
