/* The two ranges, from the system's list of mappings. The heap keeps its start, and the stack never shrinks. */
#include "kernels/host.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The C library's own record of the heap's end. Under UCX's hooks, sbrk(0) sets that end again, and so unmaps what
 * another thread's malloc has just added. */
extern void *__curbrk;

static uint64_t heap_start = UINT64_MAX, stack_start, stack_end;

static void find_ranges(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL, *rest = NULL;
    for (size_t room = 0; maps && getline(&line, &room, maps) > 0;) {
        uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, NULL, 16);
        const char *name = strpbrk(line, "/[");
        if (name && strcmp(name, "[heap]\n") == 0 && start < heap_start)
            heap_start = start;
        if (name && strcmp(name, "[stack]\n") == 0) {
            stack_start = start;
            stack_end = end;
        }
    }
    free(line);
    if (maps)
        fclose(maps);
}

bool gyre_is_heap_or_stack(uint64_t address)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_ranges);
    return (address >= stack_start && address < stack_end) ||
           (address >= heap_start && address < (uintptr_t)__atomic_load_n(&__curbrk, __ATOMIC_RELAXED));
}
