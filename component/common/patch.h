/* Changes to the loaded libmpi, where no framework leads. For the thread that opens or closes the component. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uintptr_t start;
    size_t bytes;
} gyre_code_t;

/* Where a function of libmpi's lies. Empty if it has none of that name. */
gyre_code_t gyre_patch_find(const char *name);

/* Sends libmpi's own calls of a function to another. Calls from other libraries, gyre's too, stay as they are. */
bool gyre_patch_import(const char *name, void (*replacement)(void));

/* Makes a function of libmpi's return 1, to whoever calls it. */
bool gyre_patch_return_one(const char *name);

void gyre_patches_undo(void);
