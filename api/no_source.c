// The runtime-only library's answer to programs that are not bytecode.
#include "api/source.h"

Module *source_load(Reader *reader, LoadRequest *request) {
    (void)request;
    context_report(reader->context, STATUS_PROGRAM,
                   "%s is not bytecode, which is all that the runtime-only library loads: make a "
                   ".tbc file with `tvmlite build`",
                   reader->name);
    return NULL;
}
