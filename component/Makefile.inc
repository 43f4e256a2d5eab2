componentdir = $(libdir)/openmpi
component_LTLIBRARIES = mca_coll_gyre.la
mca_coll_gyre_la_SOURCES = \
    %D%/component.c %D%/parameters.c \
    %D%/common/abi.c %D%/common/accelerator.c \
    %D%/common/arithmetic.c %D%/common/buffer.c %D%/common/comm.c %D%/common/datatype.c \
    %D%/common/modex.c %D%/common/overtaking.c %D%/common/reductions.c %D%/common/text.c %D%/common/typemap.c \
    %D%/common/float16.c %D%/common/guard.c %D%/common/wait.c \
    %D%/coll/blocking.c %D%/coll/chain.c %D%/coll/entry.c %D%/coll/errors.c %D%/coll/fallback.c %D%/coll/module.c \
    %D%/coll/nonblocking.c %D%/coll/persistent.c %D%/coll/previous.c %D%/coll/progress.c %D%/coll/request.c \
    %D%/coll/neighbours.c %D%/coll/rules.c %D%/coll/tags.c %D%/coll/widening.c \
    %D%/coll/args/describe.c %D%/coll/args/keep.c \
    %D%/coll/staging/repack.c %D%/coll/staging/spread.c %D%/coll/staging/stage.c \
    %D%/common/compact.c %D%/common/patch.c %D%/io/file.c %D%/io/io.c %D%/io/transfer.c %D%/pack/pack.c \
    %D%/osc/component.c %D%/osc/entry.c %D%/osc/module.c %D%/osc/operation.c %D%/osc/origin.c %D%/osc/server.c \
    %D%/osc/executable.c %D%/osc/sync.c %D%/osc/wrapper.c \
    %D%/pml/chunks.c %D%/pml/engine.c %D%/pml/landing.c %D%/pml/layer.c %D%/pml/message.c %D%/pml/receive.c \
    %D%/pml/remote.c \
    %D%/stream/callers.c %D%/stream/collective.c %D%/stream/comm.c %D%/stream/entry.c %D%/stream/handles.c \
    %D%/stream/host.c %D%/stream/job.c %D%/stream/message.c %D%/stream/proxy.c \
    %D%/pml/send.c %D%/pml/stash.c %D%/pml/token.c %D%/pml/wait.c
mca_coll_gyre_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CFLAGS) -idirafter $(top_srcdir)/component/common/stand-in $(GYRE_VERSION_FLAGS)
# Functions are bound lazily, so that the component loads into the wrong Open MPI and can say so.
mca_coll_gyre_la_LDFLAGS = -module -avoid-version -Wl,-z,lazy $(LINK_CORE)
mca_coll_gyre_la_LIBADD = librma.la libp2p.la libengine.la libalgorithms.la $(OMPI_LIBS)
