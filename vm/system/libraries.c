#include "vm/system/system.h"

#include <dlfcn.h>
#include <link.h>

void *system_open_library(const char *path, const char **out_error) {
    // To dlopen, an empty path is the host itself.
    void *library = *path ? dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE) : NULL;
    *out_error = library ? NULL : *path ? dlerror() : "its path is empty";
    return library;
}

void system_close_library(void *library) { dlclose(library); }

// dlsym also finds data, and whatever the library's dependencies define.
void *system_find_function(void *library, const char *name) {
    void *address = dlsym(library, name);
    struct link_map *own;
    struct link_map *holder;
    const ElfW(Sym) * symbol;
    Dl_info info;
    if (!address || dlinfo(library, RTLD_DI_LINKMAP, &own) != 0 ||
        !dladdr1(address, &info, (void **)&holder, RTLD_DL_LINKMAP) || holder != own ||
        !dladdr1(address, &info, (void **)&symbol, RTLD_DL_SYMENT)) {
        return NULL;
    }
    // An indirect function, such as libm's sin, resolves to code that has no symbol of its own.
    return !symbol || ELF64_ST_TYPE(symbol->st_info) == STT_FUNC ? address : NULL;
}
