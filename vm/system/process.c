#include "vm/system/system.h"

#include <unistd.h>

int system_process_id(void) { return getpid(); }
