#include "assembler/syntax/advice.h"

#include <string.h>

#include "vm/core/arena.h"

static const char NO_LOOPS[] = "there are no loops, so write a function that calls itself";

static const struct {
    const char *token;
    const char *advice;
} ADVICE[] = {
    {"return", "a function's result is its last expression, with no `return`"},
    {"for", NO_LOOPS},
    {"while", NO_LOOPS},
    {"elif", "write `else if`"},
    {"lambda", "write `fn (%x) { ... }`"},
    {"true", "write `True`"},
    {"false", "write `False`"},
    {"and", "write `&&`"},
    {"or", "write `||`"},
    {"not", "write `!`"},
    {"tensor", "write `Tensor`"},
    {"'", "a string is written in double quotes"},
    {"#", "a comment starts with `//`"},
    {"%", "a remainder is `mod(%a, %b)`"},
    {"@", "a matrix product is `matmul(%a, %b)`"},
    {"**", "a power is `power(%a, %b)`"},
    {"+=", "a variable never changes, so bind a new one with `let`"},
};

Label advice_label(const char *token, size_t length) {
    Label label = {""};
    for (size_t i = 0; i < COUNT_OF(ADVICE); i++) {
        if (strlen(ADVICE[i].token) == length && memcmp(ADVICE[i].token, token, length) == 0) {
            label_append(&label, "; %s", ADVICE[i].advice);
        }
    }
    return label;
}
