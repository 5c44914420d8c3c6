// Seeded, well-typed programs give the same results however they are assembled, have the shapes
// that were inferred, and survive printing.
#include <stdlib.h>

#include "tests/unit/assembler/fixture.h"

enum { PROGRAMS = 200, DEPTH = 5, MAX_VARIABLES = 256 };

static const char PRELUDE[] =
    "type List[A] { Cons(A, List[A]), Nil }\n"
    "def @fold[A, B](%f: fn (B, A) -> B, %b: B, %list: List[A]) -> B {\n"
    "  match (%list) { Cons(%a, %rest) => @fold(%f, %f(%b, %a), %rest), Nil => %b }\n"
    "}\n"
    "def @pick[T](%first: bool, %a: T, %b: T) { if (%first) { %a } else { %b } }\n"
    "def @flip(%x: Tensor[(n), int32]) -> Tensor[(n), int32] { reverse(%x, axis=0) }\n"
    "def @main(%v0: int32, %v1: Tensor[(?), int32]) {\n";

// A type is a letter: int32, bool, a vector of three, a vector of any length but 0, a pair, a list,
// a function or a cell. In a form, `$t` is an expression of type t and `#t` a new variable, which
// is in scope from the next `^` to a `~`. `$*` is the form's own type and `$?` one other type.
static const char TYPES[] = "ibvaplfc";

// The first form of each type needs no others.
static const char *const FORMS[] = {
    "i7",
    "bTrue",
    "v[1, -2, 3]",
    "a[4, 5]",
    "p(6, [7, 8, 9])",
    "lCons(2, Nil)",
    "ffn (%n: int32) { %n * 3 }",
    "cref(1)",
    "i($i + $i)",
    "i($i * $i)",
    "isum($a)",
    "i($p).0",
    "i($f)($i)",
    "iref_read($c)",
    "itake(shape_of($a), 0)",
    "i@fold(fn (#i^, #i^) { $i }~~, $i, $l)",
    "b($i < $i)",
    "b(!$b)",
    "b(ndarray_size($a) == 3)",
    "v($v - $i)",
    "v($p).1",
    "v@flip($v)",
    "vwhere($v > $v, $v, $v)",
    "a$v",
    "a@flip($a)",
    "aconcatenate(($a, $a))",
    "adyn.broadcast_to($i, shape_of($a))",
    "a(let #a: Tensor[(?), int32] = $a;^ $a~)",
    "a(let %go = fn (%n, #a^) { if (%n > 0) { %go(%n - 1, $a) } else { $a~ } }; %go(2, $a))",
    "p($i, $v)",
    "lCons($i, $l)",
    "l@pick($b, Nil, $l)",
    "ffn (#i: int32^) { $i }~",
    "cref($i)",
    "*(let #? = $?;^ $*~)",
    "*(let #? = $?;^ $*~)",
    "*(fn (#?^) { $* }~)($?)",
    "*if ($b) { $* } else { $* }",
    "*@pick($b, $*, $*)",
    "*{ ref_write($c, $i); $* }",
    "*match ($l) { Cons(_, Cons(#i^, _)) => $*~, Cons(#i^, #l^) => $*~~, Nil => $* }",
};

typedef struct Generator {
    Text text;
    unsigned short seed[3];
    int named;
    int count;
    struct Variable {
        char type;
        int name;
    } scope[MAX_VARIABLES];
} Generator;

static size_t below(Generator *generator, size_t limit) {
    return (size_t)nrand48(generator->seed) % limit;
}

static void generate(Generator *generator, char type, int depth);

static void expand(Generator *generator, const char *form, char own, int depth) {
    char other = TYPES[below(generator, strlen(TYPES))];
    struct Variable declared = {0};
    for (; *form; form++) {
        char type = (char)(form[1] == '*' ? own : form[1] == '?' ? other : form[1]);
        if (*form == '$') {
            generate(generator, type, depth - 1);
        } else if (*form == '#') {
            declared = (struct Variable){type, generator->named++};
            text_format(&generator->text, "%%v%d", declared.name);
        } else if (*form == '^') {
            generator->scope[generator->count++] = declared;
        } else if (*form == '~') {
            generator->count--;
        } else {
            text_append(&generator->text, form, 1);
        }
        form += *form == '$' || *form == '#';
    }
}

static void generate(Generator *generator, char type, int depth) {
    for (int tries = depth ? 1 : 8; tries > 0; tries--) {
        struct Variable variable = generator->scope[below(generator, (size_t)generator->count)];
        if (variable.type == type && depth < DEPTH) {
            text_format(&generator->text, "%%v%d", variable.name);
            return;
        }
    }
    const char *form = FORMS[strchr(TYPES, type) - TYPES];
    for (bool found = !depth; !found; found = *form == type || *form == '*') {
        form = FORMS[below(generator, COUNT_OF(FORMS))];
    }
    expand(generator, form + 1, type, depth);
}

// The results, as bytes.
static Text outcome(const char *text, bool optimise) {
    Module *module = assemble_text(text, optimise);
    require(module, text);
    object_retain(&module->resource.object);
    Tensor vector = tensor_view(DTYPE_INT32, 1, (int64_t[]){3}, (int32_t[]){9, -4, 2});
    Value arguments[] = {int_value(5), value_adopt((Object *)tensor_clone(&vm.context, &vector))};
    Value result = run_module(module, optimise, arguments);
    const Type *type = module->functions.items[index_of_main(module)].type;
    Text bytes = {.context = &vm.context};
    for (size_t i = 0; i < result.record->count; i++) {
        Tensor field = value_tensor(&result.record->fields[i]);
        require(type_admits(type_result(type)->items[i], &field), text);
        text_append(&bytes, field.data, tensor_bytes(&field));
    }
    value_clear(&result);
    module_release(module);
    return bytes;
}

static void check_same(const Text *expected, Text found, const char *program) {
    require(found.data && expected->data && found.size == expected->size &&
                memcmp(found.data, expected->data, found.size) == 0,
            program);
    text_release(&found);
}

START_TEST(random_programs) {
    for (int seed = 0; seed < PROGRAMS; seed++) {
        Generator generator = {
            {.context = &vm.context}, {0, (unsigned short)seed}, 2, 2, {{'i', 0}, {'a', 1}}};
        text_format(&generator.text, "%s", PRELUDE);
        expand(&generator, "($i, $b, $v, $a) }", 0, DEPTH + 1);
        const char *program = generator.text.data;
        Text plain = outcome(program, false);
        check_same(&plain, outcome(program, true), program);
        Text printed = reprint(program, seed % 2);
        require(!printed.failed, program);
        check_same(&plain, outcome(printed.data, false), program);
        check_same(&printed, reprint(printed.data, false), program);
        text_release(&printed);
        text_release(&plain);
        text_release(&generator.text);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, fixture_open, fixture_close);
    tcase_add_test(tests, random_programs);
}
