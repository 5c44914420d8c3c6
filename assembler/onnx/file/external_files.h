// The files that hold a model's external data.
#pragma once

#include "vm/file/reader.h"

// Returns false, with a status, to stop.
typedef bool PathVisitor(void *user, const char *path);

// Visits each file that the model names, once, whether or not a node uses the data.
bool visit_external_files(Reader *reader, PathVisitor *visit, void *user);
