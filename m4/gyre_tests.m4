# GYRE_FIND_FORTRAN: find a working mpifort, for the Fortran test and example.
#
# Sets MPIFORT and the conditional HAVE_MPIFORT.
AC_DEFUN([GYRE_FIND_FORTRAN], [
AC_ARG_VAR([MPIFORT], [Open MPI's Fortran compiler, used only for a test and an example])
AC_PATH_PROG([MPIFORT], [mpifort], [false], [$OMPI_BINDIR])
AC_MSG_CHECKING([whether $MPIFORT has the mpi_f08 module])
printf 'use mpi_f08\nend\n' >conftest.f90
AS_IF([$MPIFORT -c conftest.f90 >&AS_MESSAGE_LOG_FD 2>&1], [gyre_fortran=yes], [gyre_fortran=no])
rm -f conftest.f90 conftest.o
AC_MSG_RESULT([$gyre_fortran])
AM_CONDITIONAL([HAVE_MPIFORT], [test "$gyre_fortran" = yes])
])
