include tests/unit/engine/Makefile.inc

# The MPI tests are plain MPI programs, which tests/run starts. -no-install makes them real programs, not libtool
# wrappers, so that they can be carried to another machine.
MPI_TEST_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
MPI_TEST_LIBS = libmpitest.la $(MPI_LIBS)

noinst_LTLIBRARIES += libmpitest.la
libmpitest_la_CPPFLAGS = $(MPI_TEST_CPPFLAGS)
libmpitest_la_LIBADD = libdriver.la
libmpitest_la_SOURCES = \
    tests/mpi/support/buffer.c tests/mpi/support/buffer.h \
    tests/mpi/support/call.c tests/mpi/support/call.h \
    tests/mpi/support/drill.c tests/mpi/support/drill.h \
    tests/mpi/support/harness.c tests/mpi/support/harness.h \
    tests/mpi/support/levels.c tests/mpi/support/levels.h \
    tests/mpi/support/random.h \
    tests/mpi/support/spinner.c tests/mpi/support/spinner.h

check_PROGRAMS += tests/mpi/property
tests_mpi_property_CPPFLAGS = $(MPI_TEST_CPPFLAGS)
tests_mpi_property_LDFLAGS = -no-install
tests_mpi_property_LDADD = $(MPI_TEST_LIBS)
tests_mpi_property_SOURCES = tests/mpi/property.c \
    tests/mpi/trial/draw.c tests/mpi/trial/draw.h \
    tests/mpi/trial/element.c tests/mpi/trial/element.h tests/mpi/trial/value.c \
    tests/mpi/trial/group.c tests/mpi/trial/group.h \
    tests/mpi/trial/role.c tests/mpi/trial/role.h \
    tests/mpi/trial/shape.c tests/mpi/trial/shape.h \
    tests/mpi/trial/side.c tests/mpi/trial/side.h \
    tests/mpi/trial/trial.c tests/mpi/trial/trial.h

check_PROGRAMS += tests/mpi/messages
tests_mpi_messages_CPPFLAGS = $(MPI_TEST_CPPFLAGS)
tests_mpi_messages_LDFLAGS = -no-install
tests_mpi_messages_LDADD = $(MPI_TEST_LIBS)
tests_mpi_messages_SOURCES = tests/mpi/messages.c \
    tests/mpi/traffic/end.c tests/mpi/traffic/end.h \
    tests/mpi/traffic/plan.c tests/mpi/traffic/plan.h

check_PROGRAMS += tests/mpi/scenarios
tests_mpi_scenarios_CPPFLAGS = $(MPI_TEST_CPPFLAGS)
tests_mpi_scenarios_LDFLAGS = -no-install
tests_mpi_scenarios_LDADD = $(MPI_TEST_LIBS) -lm
tests_mpi_scenarios_SOURCES = tests/mpi/scenarios.c \
    tests/mpi/scenario/scenario.c tests/mpi/scenario/scenario.h \
    tests/mpi/scenario/arguments.c \
    tests/mpi/scenario/bits.c \
    tests/mpi/scenario/contexts.c \
    tests/mpi/scenario/datatypes.c \
    tests/mpi/scenario/eager.c \
    tests/mpi/scenario/epochs.c \
    tests/mpi/scenario/files.c \
    tests/mpi/scenario/float16.c tests/mpi/scenario/float16.h \
    tests/mpi/scenario/forcing.c \
    tests/mpi/scenario/halo.c \
    tests/mpi/scenario/held_thread.c \
    tests/mpi/scenario/housekeeping.c \
    tests/mpi/scenario/host.c \
    tests/mpi/scenario/huge.c \
    tests/mpi/scenario/in_place.c \
    tests/mpi/scenario/integers.c \
    tests/mpi/scenario/launcher.c \
    tests/mpi/scenario/nic_faults.c \
    tests/mpi/scenario/memory.c \
    tests/mpi/scenario/message_order.c \
    tests/mpi/scenario/messages.c \
    tests/mpi/scenario/neighbours.c \
    tests/mpi/scenario/outstanding.c \
    tests/mpi/scenario/pack.c \
    tests/mpi/scenario/point_to_point.c \
    tests/mpi/scenario/remote.c \
    tests/mpi/scenario/requests.c \
    tests/mpi/scenario/rounds.c \
    tests/mpi/scenario/several_gpus.c \
    tests/mpi/scenario/twins.c tests/mpi/scenario/twins.h \
    tests/mpi/scenario/threads.c \
    tests/mpi/scenario/windows.c

check_PROGRAMS += tests/mpi/streams
tests_mpi_streams_CPPFLAGS = $(MPI_TEST_CPPFLAGS)
tests_mpi_streams_LDFLAGS = -no-install
tests_mpi_streams_LDADD = $(MPI_TEST_LIBS) libgyre.la -lm
tests_mpi_streams_SOURCES = tests/mpi/scenarios.c tests/mpi/scenario/scenario.c \
    tests/mpi/stream/eager.c tests/mpi/stream/room.c tests/mpi/stream/tour.c \
    tests/mpi/stream/errors.c tests/mpi/stream/life.c tests/mpi/stream/support.c tests/mpi/stream/support.h \
    tests/mpi/stream/float16.c tests/mpi/scenario/float16.c tests/mpi/stream/order.c tests/mpi/stream/trials.c

check_PROGRAMS += tests/mpi/stream_sessions
tests_mpi_stream_sessions_CPPFLAGS = $(MPI_TEST_CPPFLAGS)
tests_mpi_stream_sessions_LDFLAGS = -no-install
tests_mpi_stream_sessions_LDADD = $(MPI_TEST_LIBS) libgyre.la
tests_mpi_stream_sessions_SOURCES = tests/mpi/stream/sessions.c tests/mpi/stream/support.c tests/mpi/scenario/scenario.c

check_PROGRAMS += tests/mpi/early_window
tests_mpi_early_window_CPPFLAGS = $(MPI_TEST_CPPFLAGS)
tests_mpi_early_window_LDFLAGS = -no-install
tests_mpi_early_window_LDADD = $(MPI_TEST_LIBS)
tests_mpi_early_window_SOURCES = tests/mpi/early_window.c tests/mpi/scenario/scenario.c

check_PROGRAMS += tests/mpi/early_window_kernels
tests_mpi_early_window_kernels_CPPFLAGS = $(MPI_TEST_CPPFLAGS) -DKERNELS
tests_mpi_early_window_kernels_LDFLAGS = -no-install
tests_mpi_early_window_kernels_LDADD = $(MPI_TEST_LIBS)
tests_mpi_early_window_kernels_SOURCES = tests/mpi/early_window.c tests/mpi/scenario/scenario.c

check_PROGRAMS += tests/mpi/early_window_runtime
tests_mpi_early_window_runtime_CPPFLAGS = $(MPI_TEST_CPPFLAGS) -DRUNTIME
tests_mpi_early_window_runtime_LDFLAGS = -no-install
tests_mpi_early_window_runtime_LDADD = $(MPI_TEST_LIBS)
tests_mpi_early_window_runtime_SOURCES = tests/mpi/early_window.c tests/mpi/scenario/scenario.c

check_PROGRAMS += tests/mpi/only_types
tests_mpi_only_types_CPPFLAGS = $(MPI_TEST_CPPFLAGS)
tests_mpi_only_types_LDFLAGS = -no-install
tests_mpi_only_types_LDADD = libgyre.la $(MPI_LIBS)
tests_mpi_only_types_SOURCES = tests/mpi/only_types.c

check_PROGRAMS += tests/mpi/moves
tests_mpi_moves_CPPFLAGS = $(MPI_TEST_CPPFLAGS)
tests_mpi_moves_LDFLAGS = -no-install
tests_mpi_moves_LDADD = libkernels.la libbase.la $(MPI_TEST_LIBS)
tests_mpi_moves_SOURCES = tests/mpi/moves.c

check_PROGRAMS += tests/mpi/soak
tests_mpi_soak_CPPFLAGS = $(MPI_TEST_CPPFLAGS)
tests_mpi_soak_LDFLAGS = -no-install
tests_mpi_soak_LDADD = $(MPI_TEST_LIBS)
tests_mpi_soak_SOURCES = tests/mpi/soak.c

check_PROGRAMS += tests/mpi/sessions
tests_mpi_sessions_CPPFLAGS = $(MPI_TEST_CPPFLAGS)
tests_mpi_sessions_LDFLAGS = -no-install
tests_mpi_sessions_LDADD = $(MPI_TEST_LIBS)
tests_mpi_sessions_SOURCES = tests/mpi/sessions.c tests/mpi/scenario/scenario.c

check_PROGRAMS += tests/mpi/faults
tests_mpi_faults_CPPFLAGS = $(MPI_TEST_CPPFLAGS)
tests_mpi_faults_LDFLAGS = -no-install
tests_mpi_faults_LDADD = $(MPI_TEST_LIBS)
tests_mpi_faults_SOURCES = tests/mpi/scenarios.c tests/mpi/scenario/scenario.c \
    tests/mpi/fault/fault.c tests/mpi/fault/fault.h \
    tests/mpi/fault/bounds.c \
    tests/mpi/fault/disputes.c \
    tests/mpi/fault/errors.c \
    tests/mpi/fault/late_kernel.c \
    tests/mpi/fault/lateness.c \
    tests/mpi/fault/message_tour.c \
    tests/mpi/fault/processes.c \
    tests/mpi/fault/shortage.c \
    tests/mpi/fault/single_tour.c \
    tests/mpi/fault/unserved.c \
    tests/mpi/fault/tour.c
EXTRA_DIST += tests/faults/other-version tests/faults/own-shm tests/faults/sweep tests/faults/twice

check_PROGRAMS += tests/mpi/matching
tests_mpi_matching_CPPFLAGS = $(mca_coll_gyre_la_CPPFLAGS)
tests_mpi_matching_LDFLAGS = -no-install
tests_mpi_matching_LDADD = $(MPI_TEST_LIBS)
tests_mpi_matching_SOURCES = tests/mpi/scenarios.c tests/mpi/scenario/scenario.c tests/mpi/matching.c

check_LTLIBRARIES += tests/site/libflaky_pmix.la
tests_site_libflaky_pmix_la_SOURCES = tests/site/flaky_pmix.c
tests_site_libflaky_pmix_la_CPPFLAGS = $(MPI_TEST_CPPFLAGS)
tests_site_libflaky_pmix_la_LIBADD = $(MPI_LIBS)
tests_site_libflaky_pmix_la_LDFLAGS = -module -avoid-version -rpath /nowhere

check_PROGRAMS += tests/mpi/crowd
tests_mpi_crowd_CPPFLAGS = $(MPI_TEST_CPPFLAGS)
tests_mpi_crowd_LDFLAGS = -no-install
tests_mpi_crowd_LDADD = $(MPI_LIBS)
tests_mpi_crowd_SOURCES = tests/mpi/crowd.c

# mpifort compiles the Fortran source as it links, so the rest of the build needs no Fortran.
FORTRAN_TEST = $(srcdir)/tests/mpi/fortran/bindings.f90 $(srcdir)/tests/mpi/fortran/calls.inc
if HAVE_MPIFORT
check_PROGRAMS += tests/mpi/from_fortran
tests_mpi_from_fortran_CPPFLAGS = $(MPI_TEST_CPPFLAGS)
tests_mpi_from_fortran_SOURCES = tests/mpi/fortran/device.c
tests_mpi_from_fortran_LDADD = .libs/libmpitest.a -ldl
tests_mpi_from_fortran_DEPENDENCIES = libmpitest.la $(FORTRAN_TEST)
tests_mpi_from_fortran_LINK = $(MPIFORT) -pthread $(LDFLAGS) -o $@ $(srcdir)/tests/mpi/fortran/bindings.f90
endif

EXTRA_DIST += $(FORTRAN_TEST) tests/mpi/from_python.py tests/unit/judging.py tests/unit/layers.py
EXTRA_DIST += tests/races.supp tests/run tests/testbeds/fake-nodes tests/testbeds/open-mpi-5 $(wildcard $(srcdir)/tests/runner/*.py $(srcdir)/tests/cases/*.py)

# tests/run reads this list, so that it needs no make where the tests run.
CLEANFILES += tests/manifest
tests/manifest: Makefile
	$(AM_V_GEN)$(MKDIR_P) tests && { echo tests $(TESTS); echo programs $(bin_PROGRAMS) $(noinst_PROGRAMS) $(check_PROGRAMS); \
	    echo ompi $(OMPI_VERSION) $(OMPI_BINDIR) $(OMPI_LIBDIR); } >$@

.PHONY: test-programs
test-programs: all
	$(MAKE) $(AM_MAKEFLAGS) $(check_LTLIBRARIES) $(check_PROGRAMS) tests/manifest
