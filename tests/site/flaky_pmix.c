/* Preloaded, this makes PMIx fail as a launcher's server can when it has to fetch a process's data. After MPI_Init,
 * the first GYRE_TEST_PMIX_FAILURES questions that gyre lets it fetch for get the status GYRE_TEST_PMIX_STATUS. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

typedef int get_t(const void *process, const char *key, const void *options, size_t option_count, void **value);

__attribute__((visibility("default"))) get_t PMIx_Get;

static int number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

int PMIx_Get(const void *process, const char *key, const void *options, size_t option_count, void **value)
{
    static int failures;
    int initialized = 0;
    int fetches = option_count == 0 || strcmp(options, "pmix.immediate") != 0; /* an option starts with its name */
    if (key && fetches && (strstr(key, "coll.gyre") || strstr(key, "pml.base")))
        MPI_Initialized(&initialized);
    if (initialized && failures++ < number_in("GYRE_TEST_PMIX_FAILURES"))
        return number_in("GYRE_TEST_PMIX_STATUS");
    get_t *real = (get_t *)dlsym(dlopen("libpmix.so.2", RTLD_LAZY | RTLD_NOLOAD), "PMIx_Get");
    return real(process, key, options, option_count, value);
}
