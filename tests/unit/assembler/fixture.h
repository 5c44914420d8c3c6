// A VM for the assembler's tests, and ways to take text through it.
#pragma once

#include "assembler/assembler.h"
#include "tests/support/suite.h"
#include "vm/run/vm.h"

extern Vm vm;

// Uses nearly every construct of the language, and has a metadata section.
extern const char TOUR[];

// A checked fixture.
void fixture_open(void);
void fixture_close(void);

const char *status_text(void);

// Fails the test with the status and a program's text. A macro, so that it gives the test's line.
#define require(done, text) ck_assert_msg(done, "%s\n%.2500s", status_text(), text)

uint32_t index_of_main(const Module *module);

// Verifies and plans a module, calls @main, and releases the module.
Value run_module(Module *module, bool optimise, Value *arguments);

Module *assemble_text(const char *text, bool optimise);

// The program as the printer writes it, unless `failed` is set. The caller releases it.
Text reprint(const char *text, bool optimise);

Value int_value(int32_t integer);
