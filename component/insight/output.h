/* Files in folders that the user named. Missing folders are made, and a failure is only ever a warning. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

typedef struct {
    const char *what; /* for the warning */
    const char *folder;
    char name[128];
    bool warned; /* once is enough */
} gyre_output_t;

/* Readers see the earlier file or the whole new one. */
void gyre_output_replace(gyre_output_t *output, void (*print)(FILE *file));

/* For a file that grows. Returns its descriptor, or -1. */
int gyre_output_create(gyre_output_t *output);
bool gyre_output_append(gyre_output_t *output, int descriptor, const char *data, size_t bytes);
void gyre_output_close(gyre_output_t *output, int descriptor);
