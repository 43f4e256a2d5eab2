componentdir = $(libdir)/openmpi
component_LTLIBRARIES = mca_coll_gyre.la
mca_coll_gyre_la_SOURCES = \
    component/abi.c \
    component/arguments.h \
    component/arithmetic.c \
    component/blocking.c \
    component/modex.c \
    component/chain.c component/chain.h \
    component/compat.h \
    component/component.c \
    component/oob.c \
    component/datatype.c component/datatype.h \
    component/describe.c component/describe.h \
    component/entry.c \
    component/errors.c \
    component/fallback.c component/fallback.h \
    component/keep.c component/keep.h \
    component/module.c component/module.h \
    component/nonblocking.c \
    component/overtaking.c \
    component/parameters.c component/parameters.h \
    component/persistent.c \
    component/previous.c \
    component/progress.c component/progress.h \
    component/record.c component/record.h \
    component/reductions.c \
    component/repack.c component/repack.h \
    component/request.c component/request.h \
    component/rules.c \
    component/spread.c component/spread.h \
    component/stage.c component/stage.h \
    component/stand-in/ompi/mpi/fortran/base/fint_2_int.h \
    component/tags.c \
    component/typemap.c component/typemap.h
mca_coll_gyre_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CFLAGS) -idirafter $(top_srcdir)/component/stand-in $(GYRE_VERSION_FLAGS)
# Functions are bound lazily, so that the component loads into the wrong Open MPI and can say so.
mca_coll_gyre_la_LDFLAGS = -module -avoid-version -Wl,-z,lazy $(LINK_CORE)
mca_coll_gyre_la_LIBADD = libengine.la libalgorithms.la $(OMPI_LIBS)
