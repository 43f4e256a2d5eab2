/* A file's reads and writes, in front of those of ompio or ROMIO. */
#pragma once

#include "component/common/compat.h"

#include "ompi/file/file.h"

/* Once its module has opened it. Lasts until it is closed. */
int gyre_file_wrap(ompi_file_t *file);
