AC_INIT([gyre], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([gyre_config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
LT_INIT([disable-static pic-only])
PKG_PROG_PKG_CONFIG

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
GYRE_WARNINGS="-Wall -Wextra -Wshadow"
AS_IF([test "$enable_werror" = yes], [GYRE_WARNINGS="$GYRE_WARNINGS -Werror"])
AC_SUBST([GYRE_WARNINGS])

AC_SUBST([GYRE_VERSION_FLAGS], ['m4_bpatsubst(AC_PACKAGE_VERSION, [^\(.*\)\.\(.*\)\.\(.*\)$],
    [-DGYRE_MAJOR=\1 -DGYRE_MINOR=\2 -DGYRE_RELEASE=\3])'])

GYRE_FIND_OMPI
GYRE_FIND_CUDA
GYRE_FIND_NVTX
GYRE_FIND_VERBS
GYRE_FIND_TOPO
GYRE_FIND_FORTRAN

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes],
    [have_cmocka=no; AC_MSG_WARN([cmocka is missing (libcmocka-dev): the unit tests will be skipped])])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
