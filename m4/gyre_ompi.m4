# GYRE_FIND_OMPI: find Open MPI with its internal headers.
#
# Sets MPI_CFLAGS and MPI_LIBS for plain MPI programs, OMPI_CFLAGS and OMPI_LIBS for the component, and OMPI_VERSION,
# OMPI_BINDIR, OMPI_LIBDIR, OMPI_COMPONENTDIR and OMPI_MODULE.
AC_DEFUN([GYRE_FIND_OMPI], [
AC_ARG_WITH([ompi], [AS_HELP_STRING([--with-ompi=DIR],
    [the Open MPI that is installed in DIR (default: the one whose ompi_info is on PATH)])])
AC_ARG_WITH([ompi-source], [AS_HELP_STRING([--with-ompi-source=DIR],
    [take the internal headers from the folder in which that Open MPI was configured])])
AC_ARG_WITH([pmix], [AS_HELP_STRING([--with-pmix=DIR],
    [the PMIx that Open MPI 5 uses (default: look in Open MPI's folder, then ask pkg-config)])])
_GYRE_OMPI_INSTALLATION
_GYRE_OMPI_HEADERS
_GYRE_OMPI_MODULE
AC_SUBST([MPI_CFLAGS])
AC_SUBST([MPI_LIBS])
AC_SUBST([OMPI_CFLAGS])
AC_SUBST([OMPI_LIBS])
AC_SUBST([OMPI_VERSION])
AC_SUBST([OMPI_BINDIR])
AC_SUBST([OMPI_LIBDIR])
AC_SUBST([OMPI_COMPONENTDIR])
])

# _GYRE_OMPI_FACT(KEY): one value from ompi_info's answer.
m4_define([_GYRE_OMPI_FACT], [`echo "$gyre_ompi_facts" | sed -n 's|^$1||p' | sed 1q`])

AC_DEFUN([_GYRE_OMPI_INSTALLATION], [
AS_CASE([$with_ompi],
    [no], [AC_MSG_ERROR([--without-ompi: gyre is a component of Open MPI and cannot be built without it])],
    [yes|""], [AC_PATH_PROG([OMPI_INFO], [ompi_info])
        AS_IF([test -z "$OMPI_INFO"], [AC_MSG_ERROR([Open MPI is missing: there is no ompi_info on PATH.
Load its module, or give --with-ompi=DIR. On Debian and Ubuntu: apt-get install libopenmpi-dev openmpi-bin])])],
    [OMPI_INFO=$with_ompi/bin/ompi_info
        AS_IF([test ! -x "$OMPI_INFO"],
            [AC_MSG_ERROR([--with-ompi: $OMPI_INFO is missing; give the folder that holds bin/ompi_info])])])
AC_MSG_CHECKING([for Open MPI])
gyre_ompi_facts=`("$OMPI_INFO" --parsable --path all; "$OMPI_INFO" --parsable --version) 2>&AS_MESSAGE_LOG_FD`
OMPI_VERSION=_GYRE_OMPI_FACT([Open MPI v])
OMPI_BINDIR=_GYRE_OMPI_FACT([path:bindir:])
OMPI_COMPONENTDIR=_GYRE_OMPI_FACT([path:pkglibdir:])
OMPI_LIBDIR=_GYRE_OMPI_FACT([path:libdir:])
gyre_ompi_incdir=_GYRE_OMPI_FACT([path:incdir:])
gyre_ompi_internal=_GYRE_OMPI_FACT([path:pkgincludedir:])
AC_MSG_RESULT([${OMPI_VERSION:-none} in $OMPI_BINDIR])
AS_CASE([$OMPI_VERSION],
    [4.1.*|5.0.*], [],
    [""], [AC_MSG_ERROR([$OMPI_INFO does not run; config.log has its message])],
    [AC_MSG_ERROR([gyre needs Open MPI 4.1 or 5.0, not $OMPI_VERSION; choose another with --with-ompi=DIR])])
AS_IF([test ! -f "$gyre_ompi_incdir/mpi.h"], [AC_MSG_ERROR([$gyre_ompi_incdir/mpi.h is missing.
Install Open MPI's development package (Debian and Ubuntu: libopenmpi-dev; Fedora and RHEL: openmpi-devel)])])

# -isystem would move /usr/include ahead of the C++ library's headers.
AS_IF([test "$gyre_ompi_incdir" != /usr/include], [MPI_CFLAGS="-isystem $gyre_ompi_incdir"])
# The component names libmpi alone and no folder, so that it never brings a second Open MPI into a process.
OMPI_LIBS="-L$OMPI_LIBDIR -lmpi"
MPI_LIBS=$OMPI_LIBS
AS_CASE([$OMPI_BINDIR], [/usr/bin], [], [MPI_LIBS="$MPI_LIBS -Wl,-rpath,$OMPI_LIBDIR"])
])

# _GYRE_OMPI_SETTING(NAME): a variable of the Makefile in --with-ompi-source.
m4_define([_GYRE_OMPI_SETTING], [`sed -n 's|^$1 = ||p' "$with_ompi_source/Makefile"`])

# A configured tree's CPPFLAGS name the copies of libevent, hwloc and PMIx that it uses.
m4_define([_GYRE_OMPI_SOURCE_FOLDERS], [
AS_IF([test ! -f "$with_ompi_source/opal/include/opal_config.h" || test ! -f "$with_ompi_source/Makefile"],
    [AC_MSG_ERROR([--with-ompi-source: Open MPI has not been configured in $with_ompi_source.
This does it: $srcdir/contrib/packaging/configure-like ${OMPI_BINDIR%/bin} $with_ompi_source])])
gyre_version=_GYRE_OMPI_SETTING([PACKAGE_VERSION])
AS_IF([test "$gyre_version" != "$OMPI_VERSION"],
    [AC_MSG_ERROR([--with-ompi-source: this is Open MPI $gyre_version, but $OMPI_INFO is $OMPI_VERSION])])
gyre_source=_GYRE_OMPI_SETTING([top_srcdir])
gyre_source=`cd "$with_ompi_source" && cd "$gyre_source" && pwd`
gyre_folders=
for gyre_top in "$with_ompi_source" "$gyre_source"; do
    gyre_folders="$gyre_folders $gyre_top $gyre_top/opal/include $gyre_top/ompi/include $gyre_top/orte/include"
done
for gyre_flag in _GYRE_OMPI_SETTING([CPPFLAGS]); do
    AS_CASE([$gyre_flag], [-I/*], [gyre_folders="$gyre_folders ${gyre_flag@%:@-I}"])
done
])

AC_DEFUN([_GYRE_OMPI_HEADERS], [
AS_CASE([$with_ompi_source], [no], [with_ompi_source=], [""], [],
    [AS_IF([test ! -d "$with_ompi_source/opal"],
        [AC_MSG_ERROR([--with-ompi-source: $with_ompi_source is not a source or build folder of Open MPI])])
    with_ompi_source=`cd "$with_ompi_source" && pwd`])
AS_IF([test -f "$gyre_ompi_internal/ompi/mca/coll/coll.h"], [
    # The source only fills gaps then, so it need not be configured.
    gyre_folders="$gyre_ompi_internal $with_ompi_source"
    # Open MPI 4.1 installs its own copies of libevent and hwloc among its headers.
    for gyre_folder in "$gyre_ompi_internal"/opal/mca/event/libevent*/libevent \
        "$gyre_ompi_internal"/opal/mca/event/libevent*/libevent/include \
        "$gyre_ompi_internal"/opal/mca/hwloc/hwloc*/hwloc/include; do
        AS_IF([test -d "$gyre_folder"], [gyre_folders="$gyre_folders $gyre_folder"])
    done
], [test -n "$with_ompi_source"], [
    _GYRE_OMPI_SOURCE_FOLDERS
], [AC_MSG_ERROR([the internal headers of Open MPI $OMPI_VERSION are not in $gyre_ompi_internal.
A component needs them. Either
  - give --with-ompi-source=DIR, the folder in which this Open MPI was configured, or
  - unpack its source, and give that folder to --with-ompi-source, or
  - install Open MPI again, configured with --with-devel-headers.
Debian and Ubuntu have them in libopenmpi-dev.])])

AS_CASE([$OMPI_VERSION,$with_pmix], [4.*], [],
    [*,|*,yes|*,no], [AS_IF([test ! -f "$gyre_ompi_incdir/pmix.h"],
        [gyre_folders="$gyre_folders `$PKG_CONFIG --variable=includedir pmix 2>/dev/null`"])],
    [AS_IF([test ! -f "$with_pmix/include/pmix.h"], [AC_MSG_ERROR([--with-pmix: $with_pmix/include/pmix.h is missing])])
        gyre_folders="$with_pmix/include $gyre_folders"])
OMPI_CFLAGS=$MPI_CFLAGS
# Under threads, Open MPI's inline free lists swap 16 bytes at once.
AS_IF([test "$host_cpu" = x86_64], [OMPI_CFLAGS="$OMPI_CFLAGS -mcx16"])
for gyre_folder in $gyre_folders; do
    AS_IF([test "$gyre_folder" != /usr/include], [OMPI_CFLAGS="$OMPI_CFLAGS -isystem $gyre_folder"])
done

AC_MSG_CHECKING([whether Open MPI's internal headers compile])
gyre_saved=$CPPFLAGS
CPPFLAGS="$CPPFLAGS -D_GNU_SOURCE $OMPI_CFLAGS -I$srcdir -idirafter $srcdir/component/common/stand-in"
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
#undef PACKAGE_BUGREPORT
#undef PACKAGE_NAME
#undef PACKAGE_STRING
#undef PACKAGE_TARNAME
#undef PACKAGE_URL
#undef PACKAGE_VERSION
#include "component/common/compat.h"
]])], [AC_MSG_RESULT([yes])], [
    AC_MSG_RESULT([no])
    gyre_error=`sed -n '/error/{s/.*error: //p;q;}' conftest.err`
    AC_MSG_ERROR([Open MPI's internal headers do not compile: $gyre_error
They include those of libevent and hwloc, and in Open MPI 5 those of PMIx: install these, or give --with-pmix=DIR or
CPPFLAGS=-IDIR. If one of Open MPI's own is missing, as on Debian 13, unpack its source (apt-get source openmpi) and
give --with-ompi-source=DIR.])
])
CPPFLAGS=$gyre_saved
])

# A loaded module counts only if the Open MPI on PATH is the chosen one.
AC_DEFUN([_GYRE_OMPI_MODULE], [
AC_ARG_WITH([ompi-module], [AS_HELP_STRING([--with-ompi-module=NAME],
    [the module of that Open MPI, which gyre's modulefiles load (default: the one that is loaded now, if any)])])
AC_MSG_CHECKING([for Open MPI's module])
AS_CASE([$with_ompi_module],
    [no], [OMPI_MODULE=],
    [yes|""], [AS_IF([test "`command -v ompi_info`" -ef "$OMPI_INFO"],
        [OMPI_MODULE=`echo "$LOADEDMODULES" | tr : '\n' | grep -iE '(^|/)open-?mpi' | sed -n '$p'`])],
    [OMPI_MODULE=$with_ompi_module])
AC_MSG_RESULT([${OMPI_MODULE:-none}])
AC_SUBST([OMPI_MODULE])
])
