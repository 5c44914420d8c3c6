// Loads a program of any kind, with the files that the VM links to it.
#pragma once

#include "api/entry.h"
#include "vm/file/reader.h"

// A verified module, from a reader that has only just been opened.
Module *load_program(const tl_vm *vm, Reader *reader);
