# GYRE_FIND_NVTX: find the headers of NVTX 3, which needs no library. Sets NVTX_CFLAGS.
#
# They come with a CUDA toolkit, and serve even where its compiler is not wanted.
AC_DEFUN([GYRE_FIND_NVTX], [
AS_IF([test -n "$NVCC"], [gyre_nvcc=`readlink -f "$NVCC"`; gyre_toolkit=${gyre_nvcc%/*}/..],
    [gyre_toolkit=${CUDA_HOME:-/usr/local/cuda}])
gyre_saved=$CPPFLAGS
CPPFLAGS="$CPPFLAGS -idirafter $gyre_toolkit/include"
AC_CHECK_HEADER([nvtx3/nvToolsExt.h], [NVTX_CFLAGS="-DGYRE_HAVE_NVTX -idirafter $gyre_toolkit/include"],
    [AC_MSG_WARN([NVTX's headers are missing (a CUDA toolkit, or CPPFLAGS=-IDIR): profilers will show no ranges of gyre])])
CPPFLAGS=$gyre_saved
AC_SUBST([NVTX_CFLAGS])
])
