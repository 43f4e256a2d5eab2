componentdir = $(libdir)/openmpi
component_LTLIBRARIES = mca_coll_gyre.la
mca_coll_gyre_la_SOURCES = \
    component/component.c \
    component/parameters.c component/parameters.h \
    component/common/abi.c \
    component/common/arithmetic.c \
    component/common/comm.c component/common/comm.h \
    component/common/compat.h \
    component/common/datatype.c component/common/datatype.h \
    component/common/modex.c component/common/modex.h \
    component/common/overtaking.c \
    component/common/reductions.c \
    component/common/repairs.h \
    component/common/stand-in/ompi/mpi/fortran/base/fint_2_int.h \
    component/common/text.c component/common/text.h \
    component/common/typemap.c component/common/typemap.h \
    component/common/wait.h \
    component/coll/args/arguments.h \
    component/coll/args/describe.c component/coll/args/describe.h \
    component/coll/args/keep.c component/coll/args/keep.h \
    component/coll/blocking.c \
    component/coll/chain.c component/coll/chain.h \
    component/coll/entry.c component/coll/entry.h \
    component/coll/errors.c component/coll/errors.h \
    component/coll/fallback.c component/coll/fallback.h \
    component/coll/module.c component/coll/module.h \
    component/coll/nonblocking.c \
    component/coll/persistent.c \
    component/coll/previous.c component/coll/previous.h \
    component/coll/progress.c component/coll/progress.h \
    component/coll/request.c component/coll/request.h \
    component/coll/rules.c component/coll/rules.h \
    component/coll/staging/repack.c component/coll/staging/repack.h \
    component/coll/staging/spread.c component/coll/staging/spread.h \
    component/coll/staging/stage.c component/coll/staging/stage.h \
    component/coll/tags.c component/coll/tags.h
mca_coll_gyre_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CFLAGS) -idirafter $(top_srcdir)/component/common/stand-in $(GYRE_VERSION_FLAGS)
# Functions are bound lazily, so that the component loads into the wrong Open MPI and can say so.
mca_coll_gyre_la_LDFLAGS = -module -avoid-version -Wl,-z,lazy $(LINK_CORE)
mca_coll_gyre_la_LIBADD = libengine.la libalgorithms.la $(OMPI_LIBS)
