/* All of gyre's patches to Open MPI: import slots, and the first instructions of a function. */
#include "component/common/patch.h"

#include "base/settings.h"
#include "component/common/compat.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_PATCHES = 8 };

typedef struct {
    uintptr_t address;
    size_t bytes;
    int protection;
    uint64_t content;
} patch_t;

static patch_t originals[MOST_PATCHES];
static int patches;

static uintptr_t page_of(uintptr_t address)
{
    return address & -(uintptr_t)getpagesize();
}

/* Code stays executable meanwhile, since other threads may be running in its page. */
static bool store(const patch_t *patch)
{
    void *page = (void *)page_of(patch->address);
    size_t length = patch->address + patch->bytes - (uintptr_t)page;
    if (mprotect(page, length, patch->protection | PROT_WRITE) != 0)
        return false;
    memcpy((void *)patch->address, &patch->content, patch->bytes);
    mprotect(page, length, patch->protection);
    return true;
}

static bool apply(patch_t patch)
{
    if (!gyre_settings.patch || patches == MOST_PATCHES)
        return false;
    originals[patches] = patch;
    memcpy(&originals[patches].content, (void *)patch.address, patch.bytes);
    bool stored = store(&patch);
    patches += stored;
    return stored;
}

void gyre_patches_undo(void)
{
    while (patches)
        store(&originals[--patches]);
}

static struct link_map *find_libmpi(Dl_info *about)
{
    struct link_map *map = NULL;
    return dladdr1((void *)(uintptr_t)ompi_datatype_pack_external, about, (void **)&map, RTLD_DL_LINKMAP) ? map : NULL;
}

gyre_code_t gyre_patch_find(const char *name)
{
    Dl_info about;
    const Elf64_Sym *symbol = NULL;
    void *library = find_libmpi(&about) ? dlopen(about.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library)
        return (gyre_code_t){0};
    void *start = dlsym(library, name);
    dlclose(library);
    if (!start || !dladdr1(start, &about, (void **)&symbol, RTLD_DL_SYMENT) || !symbol)
        return (gyre_code_t){0};
    return (gyre_code_t){(uintptr_t)start, symbol->st_size};
}

static uintptr_t dynamic_entry(const struct link_map *map, Elf64_Sxword tag)
{
    const Elf64_Dyn *entry = map->l_ld;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry->d_tag == tag ? entry->d_un.d_ptr : 0;
}

/* The loader makes whole pages of the RELRO segment read-only. */
static int protection_of_slot(const struct link_map *map, const Elf64_Ehdr *file, uintptr_t slot)
{
    const Elf64_Phdr *segments = (const Elf64_Phdr *)((uintptr_t)file + file->e_phoff);
    for (int i = 0; i < file->e_phnum; i++) {
        uintptr_t start = map->l_addr + segments[i].p_vaddr;
        if (segments[i].p_type == PT_GNU_RELRO && slot >= page_of(start) && slot < page_of(start + segments[i].p_memsz))
            return PROT_READ;
    }
    return PROT_READ | PROT_WRITE;
}

/* A library that was built with -fno-plt has its slots among those of the data. */
bool gyre_patch_import(const char *name, void (*replacement)(void))
{
    static const Elf64_Sxword tables[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    Dl_info about;
    const struct link_map *map = find_libmpi(&about);
    if (!map)
        return false;
    const Elf64_Sym *symbols = (const Elf64_Sym *)dynamic_entry(map, DT_SYMTAB);
    const char *names = (const char *)dynamic_entry(map, DT_STRTAB);
    bool found = false;
    for (size_t t = 0; symbols && names && t < GYRE_LENGTH(tables); t++) {
        const Elf64_Rela *table = (const Elf64_Rela *)dynamic_entry(map, tables[t][0]);
        for (size_t i = 0, count = dynamic_entry(map, tables[t][1]) / sizeof *table; table && i < count; i++) {
            if (strcmp(names + symbols[ELF64_R_SYM(table[i].r_info)].st_name, name) != 0)
                continue;
            uintptr_t slot = map->l_addr + table[i].r_offset;
            int protection = protection_of_slot(map, about.dli_fbase, slot);
            if (!apply((patch_t){slot, sizeof replacement, protection, (uintptr_t)replacement}))
                return false;
            found = true;
        }
    }
    return found;
}

bool gyre_patch_return_one(const char *name)
{
#ifdef __x86_64__
    enum { BYTES = 4, PUSH_1_POP_RAX_RET = (int)0xc358016a };
    static const uint8_t endbr64[BYTES] = {0xf3, 0x0f, 0x1e, 0xfa}, padding[] = {0x00, 0x0f, 0x66, 0x90, 0xcc};
    gyre_code_t code = gyre_patch_find(name);
    if (code.bytes > BYTES && memcmp((void *)code.start, endbr64, BYTES) == 0)
        code = (gyre_code_t){code.start + BYTES, code.bytes - BYTES};
    /* A function that only returns 0 is a byte too short, but what follows it is aligned. */
    if (code.bytes == BYTES - 1 && code.start % BYTES == 0 &&
        memchr(padding, *(const uint8_t *)(code.start + code.bytes), sizeof padding))
        code.bytes++;
    return code.bytes >= BYTES &&
           apply((patch_t){code.start, BYTES, PROT_READ | PROT_EXEC, (uint32_t)PUSH_1_POP_RAX_RET});
#else
    (void)name;
    return false;
#endif
}
