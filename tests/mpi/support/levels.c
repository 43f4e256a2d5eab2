/* Read the process's use of memory and files. */
#include "tests/mpi/support/levels.h"

#include "tests/mpi/support/buffer.h"
#include "tests/mpi/support/harness.h"

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

long levels_count(const char *path)
{
    DIR *folder = opendir(path);
    CHECK(folder, "cannot read %s", path);
    long count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static long resident_bytes(void)
{
    char text[256] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fgets(text, sizeof text, file), "cannot read /proc/self/statm");
    fclose(file);
    return strtol(text + strcspn(text, " "), NULL, 10) * sysconf(_SC_PAGESIZE);
}

/* Not every sandbox has /proc/self/map_files. */
static long file_mappings(void)
{
    char text[1024];
    long count = 0;
    FILE *file = fopen("/proc/self/maps", "r");
    CHECK(file, "cannot read /proc/self/maps");
    while (fgets(text, sizeof text, file))
        count += strchr(text, '/') != NULL;
    fclose(file);
    return count;
}

long levels_device(void)
{
    size_t free_bytes, total;
    CUDA(cuMemGetInfo(&free_bytes, &total));
    return (long)(total - free_bytes);
}

/* NVIDIA's kernel module takes 128 MiB at a time for managed memory, and keeps what buffers leave of it. That reserve
 * is as much as can be filled without the GPU's use growing to match. */
long levels_managed_reserve(void)
{
    const long chunk = 2 * TEST_MIB, most = 192 * TEST_MIB;
    long before = levels_device(), reserve = 0;
    void *zeros = test_allocate(chunk);
    buffer_t buffer = buffer_allocate(MEMORY_MANAGED, most);
    for (long filled = chunk; filled <= most; filled += chunk) {
        buffer_t part = buffer_part(&buffer, filled - chunk, chunk);
        buffer_write(&part, zeros);
        long unpaid = filled - (levels_device() - before);
        reserve = unpaid > reserve ? unpaid : reserve;
    }
    buffer_free(&buffer);
    free(zeros);
    return reserve < most ? reserve : 0; /* the emulator does not count managed memory */
}

levels_t levels_read(void)
{
    long device = levels_device();
    malloc_trim(0);
    struct mallinfo2 heap = mallinfo2();
    return (levels_t){device, resident_bytes(), (long)(heap.uordblks + heap.hblkhd), levels_count("/proc/self/fd"),
                      file_mappings()};
}
