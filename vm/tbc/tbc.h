// Bytecode files. docs/bytecode.md describes the format.
#pragma once

#include "vm/bytecode/module.h"
#include "vm/file/reader.h"
#include "vm/file/writer.h"

// Whether these first bytes, such as `reader_start` gives, are those of a bytecode file.
bool tbc_recognise(Bytes start);

// Loads and verifies a module, from `reader_open` or `reader_of_bytes`. Damage is STATUS_PROGRAM.
Module *tbc_load(Reader *reader, const OpTable *ops);

// Writes a verified module, to `writer_open` or `writer_to_memory`. The caller finishes the writer.
bool tbc_save(Writer *writer, Module *module);
