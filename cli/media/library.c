#include "cli/media/library.h"

#include <dlfcn.h>
#include <string.h>

bool library_open(Media *media, const char *file, const char *package, const Import *imports) {
    // A wheel renames its copies, so there the command is linked to them.
    void *library = dlopen(CODECS_ARE_LINKED ? NULL : file, RTLD_LAZY);
    void *function = library;
    for (; function && imports->name; imports++) {
        function = dlsym(library, imports->name);
        memcpy(imports->pointer, &function, sizeof function);
    }
    return function || media_fail(media, "%s (on Debian, it is in %s)", dlerror(), package);
}
