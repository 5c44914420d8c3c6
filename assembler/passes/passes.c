#include "assembler/passes/passes.h"

bool optimise_program(IrProgram *program) {
    static bool (*const PASSES[])(IrProgram *) = {
        inline_calls,     simplify_program,     share_subexpressions, remove_dead_code,
        recognise_layers, share_subexpressions, remove_dead_code,     limit_suppression,
    };
    bool done = true;
    for (size_t i = 0; done && i < COUNT_OF(PASSES); i++) {
        done = PASSES[i](program);
    }
    return done;
}
