# GYRE_FIND_VERBS: find rdma-core's headers, version 34 or later. The library itself is opened at run time.
AC_DEFUN([GYRE_FIND_VERBS], [
AC_ARG_WITH([verbs],
    [AS_HELP_STRING([--without-verbs], [leave out the InfiniBand and RoCE transport])], [], [with_verbs=check])
have_verbs=no
AS_CASE([$with_verbs],
    [no], [],
    [yes|check], [AC_CHECK_DECL([ibv_reg_dmabuf_mr], [have_verbs=yes], [], [[#include <infiniband/verbs.h>]])],
    [AC_MSG_ERROR([--with-verbs takes no value: give the folder of the headers in CPPFLAGS])])
AS_CASE([$with_verbs,$have_verbs],
    [yes,no], [AC_MSG_ERROR([the headers of rdma-core 34 or later are missing (libibverbs-dev)])],
    [check,no], [AC_MSG_WARN([the headers of rdma-core 34 or later are missing (libibverbs-dev): no verbs transport])])
AM_CONDITIONAL([HAVE_VERBS], [test "$have_verbs" = yes])
])
