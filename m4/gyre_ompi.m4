# GYRE_FIND_OMPI: find Open MPI with its internal headers.
#
# Sets MPI_CFLAGS and MPI_LIBS for plain MPI programs, and OMPI_CFLAGS and OMPI_LIBS for the component.
AC_DEFUN([GYRE_FIND_OMPI], [
PKG_CHECK_MODULES([MPI], [ompi], [],
    [AC_MSG_ERROR([Open MPI is missing (Debian and Ubuntu: apt-get install libopenmpi-dev openmpi-bin)])])
PKG_CHECK_MODULES([PMIX], [pmix], [],
    [AC_MSG_ERROR([PMIx is missing (Debian and Ubuntu: apt-get install libpmix-dev)])])
MPI_CFLAGS=`echo " $MPI_CFLAGS" | sed 's/ -I/ -isystem /g'`
OMPI_CFLAGS="$MPI_CFLAGS `echo " $PMIX_CFLAGS" | sed 's/ -I/ -isystem /g'`"
OMPI_LIBS="$MPI_LIBS -lopen-pal"
AC_SUBST([OMPI_CFLAGS])
AC_SUBST([OMPI_LIBS])
])
