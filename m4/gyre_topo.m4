# GYRE_FIND_TOPO: find hwloc and expat. Sets HWLOC_CFLAGS, HWLOC_LIBS, EXPAT_CFLAGS and EXPAT_LIBS.
AC_DEFUN([GYRE_FIND_TOPO], [
PKG_CHECK_MODULES([HWLOC], [hwloc >= 2.1], [],
    [AC_MSG_ERROR([hwloc 2.1 or later is missing (Debian and Ubuntu: apt-get install libhwloc-dev)])])
PKG_CHECK_MODULES([EXPAT], [expat], [],
    [AC_MSG_ERROR([expat is missing (Debian and Ubuntu: apt-get install libexpat1-dev)])])
])
