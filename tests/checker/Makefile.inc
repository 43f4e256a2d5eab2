noinst_LTLIBRARIES += libchecker.la
libchecker_la_LIBADD = libalgorithms.la libtopo.la libbase.la
libchecker_la_SOURCES = \
    tests/checker/checker.h tests/checker/promises.c tests/checker/run.c \
    tests/checker/cluster.c tests/checker/cluster.h tests/checker/memory.c tests/checker/memory.h \
    tests/checker/world.c tests/checker/world.h

check_PROGRAMS += tests/checker/sweep
TESTS += tests/checker/sweep
tests_checker_sweep_LDADD = libchecker.la
tests_checker_sweep_LDFLAGS = -no-install
