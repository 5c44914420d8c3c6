#include "tests/unit/assembler/fixture.h"

#include "assembler/passes/passes.h"
#include "assembler/print/printer.h"
#include "ops/table.h"
#include "vm/bytecode/verify.h"
#include "vm/plan/plan.h"

Vm vm;

const char TOUR[] =
    "#[version = \"0.0.5\"]\n"
    "type Tree[A] { Leaf(A), Fork(Forest[A]) }\n"
    "type Forest[A] { Trees(Tree[A], Forest[A]), Bare }\n"
    "extern def @outside(%x: float32) -> float32;\n"
    "def @unused[A](%a: A) { (%a, %a) }\n"
    "def @first[A](%tree: Tree[A]) {\n"
    "  match? (%tree) { Leaf(%a) => %a, Fork(Trees(%left, _)) => @first(%left) }\n"
    "}\n"
    "def @pair(%x: Tensor[(n, 2), float32], %w) -> Tensor[(n, 4), float32] {\n"
    "  nn.dense(%x, %w, units=4)\n"
    "}\n"
    "def @add(%a: Tensor[(?), int8], %b: Tensor[(?), int8]) { %a + %b }\n"
    "def @main(%\"n\\t\": int32, %x: Tensor[(?, 2), float32], %t: (int8, int8), %t.1: bool) {\n"
    "  %0 = concatenate((shape_of(%x), [1])) * 1;\n"
    "  %2 = if (%t.1) { %1 = -%\"n\\t\"; %1 } else { %1 / 2 };\n"
    "  let %cell: ref(Tensor[(?), float16]) = ref([0.1f16, -inff16]);\n"
    "  let %same = fn [B](%b: B) { %b };\n"
    "  let %loop = fn (%i) { if (%i > 0) { %loop(%i - %2) } else { ref_read(%cell) } };\n"
    "  ref_write(%cell, zeros(shape=[0], dtype=\"float16\"));\n"
    "  let %wrap = Leaf;\n"
    "  let %size = match (%wrap(%\"t\".1)) { Fork(Bare) => 0, _ => 1 };\n"
    "  (dyn.reshape(%x, %0), %same(%loop)(%size), @first(Fork(Trees(Leaf(%x), Bare))),\n"
    "   split(%x, indices_or_sections=meta[runtime.BoxInt][0], axis=1).0,\n"
    "   @add([1i8], [2i8, 3i8]), meta[relay.Constant][0], nn.pad(%x, 0f, pad_width=[[0, 1], [2, "
    "3]]))\n"
    "}\n"
    "#[metadata]\n"
    "{\"root\": 1, \"nodes\": [{\"type_key\": \"\"},\n"
    " {\"keys\": [\"runtime.BoxInt\", \"relay.Constant\"], \"data\": [2, 4]}, {\"data\": [3]},\n"
    " {\"type_key\": \"runtime.BoxInt\", \"repr_str\": \"2\"}, {\"data\": [5]},\n"
    " {\"type_key\": \"relay.Constant\", \"attrs\": {\"data\": \"0\"}}],\n"
    " \"b64ndarrays\": [\"P6G0lvBAXt0AAAAAAAAAAAEAAAAAAAAAAAAAAAAgAQAEAAAAAAAAAAcAAAA=\"]}";

void fixture_open(void) { ck_assert(vm_open(&vm, NULL)); }

void fixture_close(void) {
    ck_assert_int_eq(vm.context.depth, 0);
    vm_close(&vm);
}

const char *status_text(void) {
    static char message[1000];
    status_render(&vm.context.status, message, sizeof message);
    return message;
}

uint32_t index_of_main(const Module *module) {
    for (uint32_t i = 0; i < module->functions.count; i++) {
        const Function *function = &module->functions.items[i];
        if (function->is_public && strcmp(function->name, "main") == 0) {
            return i;
        }
    }
    ck_abort_msg("there is no @main");
}

Value run_module(Module *module, bool optimise, Value *arguments) {
    Value result = {0};
    require(module && module_verify(&vm.context, module) &&
                module_plan(&vm.context, module, optimise) &&
                vm_call(&vm, module, index_of_main(module), arguments, &result),
            "");
    module_release(module);
    return result;
}

Module *assemble_text(const char *text, bool optimise) {
    return assemble(&vm.context, &OP_TABLE, "test.tir", text, strlen(text), &(ResultNames){0}, NULL,
                    optimise);
}

Text reprint(const char *text, bool optimise) {
    Text printed = {.context = &vm.context};
    IrProgram program;
    ir_open(&program, &vm.context, &OP_TABLE, (Source){"test.tir", text, strlen(text)});
    printed.failed = !read_program(&program, &(ResultNames){0}, NULL) ||
                     !(optimise ? optimise_program(&program) : remove_dead_code(&program)) ||
                     !print_program(&program, NULL, &printed);
    ir_close(&program);
    return printed;
}

Value int_value(int32_t integer) {
    Value value = {VALUE_SCALAR, DTYPE_INT32};
    memcpy(value.scalar, &integer, sizeof integer);
    return value;
}
