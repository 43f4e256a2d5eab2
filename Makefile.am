# One non-recursive build. Each folder lists its own files in a Makefile.inc.
ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) -I$(top_builddir)
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden $(GYRE_WARNINGS) -Wstrict-prototypes
AM_CXXFLAGS = -std=c++17 -pthread -fvisibility=hidden $(GYRE_WARNINGS)

bin_PROGRAMS =
check_PROGRAMS =
check_LTLIBRARIES =
noinst_LTLIBRARIES =
dist_man_MANS =
BUILT_SOURCES =
CLEANFILES =
TESTS =
EXTRA_DIST = LICENSE autogen.sh docs

include base/Makefile.inc

include topo/Makefile.inc

include kernels/Makefile.inc

include btl/Makefile.inc

include btl/net/Makefile.inc

include coll/algorithms/Makefile.inc

include coll/Makefile.inc

include component/Makefile.inc

include component/insight/Makefile.inc

include tests/emulator/Makefile.inc

include tests/checker/Makefile.inc

include tests/Makefile.inc

include contrib/bench/Makefile.inc

include contrib/topo/Makefile.inc

include contrib/examples/Makefile.inc

include contrib/Makefile.inc
