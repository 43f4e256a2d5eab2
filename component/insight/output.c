/* Make folders and write files. */
#include "component/insight/output.h"

#include "base/log.h"
#include "component/common/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void complain(gyre_output_t *output, int error)
{
    char folder[PATH_MAX / 2];
    if (!output->warned)
        gyre_warn("cannot write the %s %s/%s: %s. The job goes on without it", output->what,
                  gyre_text_escape(GYRE_FOR_PEOPLE, output->folder, folder, sizeof folder), output->name,
                  strerror(error));
    output->warned = true;
}

static bool locate(const gyre_output_t *output, const char *suffix, char path[PATH_MAX])
{
    errno = ENAMETOOLONG;
    return snprintf(path, PATH_MAX, "%s/%s%s", output->folder, output->name, suffix) < PATH_MAX;
}

/* The umask decides who may read. O_NONBLOCK keeps a named pipe that is in the way from holding the job up. */
static int create(char *path, int flags)
{
    flags |= O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK;
    int descriptor = open(path, flags, DEFFILEMODE);
    if (descriptor >= 0 || errno != ENOENT)
        return descriptor;
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        bool there = access(path, F_OK) == 0 || mkdir(path, ACCESSPERMS) == 0 || errno == EEXIST;
        *slash = '/';
        if (!there)
            return -1;
    }
    return open(path, flags, DEFFILEMODE);
}

int gyre_output_create(gyre_output_t *output)
{
    char path[PATH_MAX];
    int descriptor = locate(output, "", path) ? create(path, O_TRUNC) : -1;
    if (descriptor < 0)
        complain(output, errno);
    return descriptor;
}

bool gyre_output_append(gyre_output_t *output, int descriptor, const char *data, size_t bytes)
{
    while (bytes > 0) {
        ssize_t written = write(descriptor, data, bytes);
        if (written < 0 && errno == EINTR)
            continue;
        if (written <= 0) {
            complain(output, written < 0 ? errno : ENOSPC);
            return false;
        }
        data += written;
        bytes -= (size_t)written;
    }
    return true;
}

/* A network file system may report a full disk only now. */
void gyre_output_close(gyre_output_t *output, int descriptor)
{
    if (close(descriptor) != 0)
        complain(output, errno);
}

static bool replace(gyre_output_t *output, const char *data, size_t bytes)
{
    char path[PATH_MAX], draft[PATH_MAX], suffix[32];
    snprintf(suffix, sizeof suffix, ".%d.part", (int)getpid());
    if (!locate(output, "", path) || !locate(output, suffix, draft))
        return false;
    unlink(draft);
    int descriptor = create(draft, O_EXCL);
    if (descriptor < 0)
        return false;
    bool written = gyre_output_append(output, descriptor, data, bytes);
    if (close(descriptor) == 0 && written && rename(draft, path) == 0)
        return true;
    int error = errno;
    unlink(draft);
    errno = error;
    return false;
}

void gyre_output_replace(gyre_output_t *output, void (*print)(FILE *file))
{
    char *data = NULL;
    size_t bytes = 0;
    FILE *file = open_memstream(&data, &bytes);
    if (file)
        print(file);
    if (!file || fclose(file) != 0 || !replace(output, data, bytes))
        complain(output, errno);
    free(data);
}
