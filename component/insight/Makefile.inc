mca_coll_gyre_la_SOURCES += \
    component/insight/counters.c component/insight/counters.h \
    component/insight/event.h \
    component/insight/formats.h \
    component/insight/gather.c \
    component/insight/nvtx.c component/insight/nvtx.h \
    component/insight/output.c component/insight/output.h \
    component/insight/prometheus.c \
    component/insight/record.c component/insight/record.h \
    component/insight/report.c \
    component/insight/summary.h \
    component/insight/table.c \
    component/insight/timeline.c \
    component/insight/variables.c \
    component/insight/waits.c component/insight/waits.h
mca_coll_gyre_la_CPPFLAGS += $(NVTX_CFLAGS)

check_PROGRAMS += tests/mpi/insight/program
tests_mpi_insight_program_CPPFLAGS = $(MPI_TEST_CPPFLAGS)
tests_mpi_insight_program_LDFLAGS = -no-install
tests_mpi_insight_program_LDADD = $(MPI_TEST_LIBS)
EXTRA_DIST += tests/mpi/insight/profiler.c tests/mpi/insight/with-full-disk tests/mpi/insight/with-profiler
EXTRA_DIST += tests/unit/troubleshooting.py
