noinst_LTLIBRARIES += libtopo.la
libtopo_la_SOURCES = \
    topo/fabric.c topo/fabric.h topo/ids.c topo/ids.h topo/machine.c topo/machine.h topo/merge.c \
    topo/model.c topo/model.h topo/nics.c topo/nvml_api.h topo/packing.c topo/packing.h \
    topo/probe_hwloc.c topo/probe_nvml.c topo/query.c topo/rates.c topo/rates.h \
    topo/read.c topo/read_hwloc.c topo/read_nccl.c topo/rings.c topo/sources.h topo/trees.c \
    topo/wiring.c topo/wiring.h topo/write.c topo/xml.c topo/xml.h
libtopo_la_CPPFLAGS = $(AM_CPPFLAGS) $(HWLOC_CFLAGS) $(EXPAT_CFLAGS)
# Whoever links this also links libbase.la.
libtopo_la_LIBADD = $(HWLOC_LIBS) $(EXPAT_LIBS) -ldl

EXTRA_DIST += \
    tests/machines/dgx1.xml tests/machines/mesh4.xml tests/machines/nopeer4.xml \
    tests/machines/nvswitch8.xml tests/machines/pairs4.xml tests/machines/pcie8.xml

# The emulated NVML, beside the emulated driver. It is built with the driver's machine.c, so that both name the same GPUs.
nvmldir = $(emulatordir)
nvml_LTLIBRARIES = tests/emulator/libnvidia-ml.la
tests_emulator_libnvidia_ml_la_SOURCES = tests/emulator/nvml.c tests/emulator/driver/machine.c
tests_emulator_libnvidia_ml_la_CPPFLAGS = $(AM_CPPFLAGS) -Dgyre_emu_say=gyre_log_write
tests_emulator_libnvidia_ml_la_LIBADD = libtopo.la libbase.la
tests_emulator_libnvidia_ml_la_LDFLAGS = -version-number 1

TOPO_TEST_SOURCES = tests/unit/topo_support.c tests/unit/topo_support.h
TOPO_TEST_LIBS = libtopo.la libbase.la $(CMOCKA_LIBS)

check_PROGRAMS += tests/unit/topo_fuzz
TESTS += tests/unit/topo_fuzz
tests_unit_topo_fuzz_SOURCES = tests/unit/topo_fuzz.c $(TOPO_TEST_SOURCES)
tests_unit_topo_fuzz_LDADD = libtopo.la libbase.la

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/topo_discovery tests/unit/topo_fabric tests/unit/topo_files
TESTS += tests/unit/topo_discovery tests/unit/topo_fabric tests/unit/topo_files
tests_unit_topo_discovery_SOURCES = tests/unit/topo_discovery.c $(TOPO_TEST_SOURCES)
tests_unit_topo_discovery_CPPFLAGS = $(AM_CPPFLAGS) $(HWLOC_CFLAGS)
tests_unit_topo_discovery_LDADD = $(TOPO_TEST_LIBS)
tests_unit_topo_fabric_SOURCES = tests/unit/topo_fabric.c $(TOPO_TEST_SOURCES)
tests_unit_topo_fabric_LDADD = $(TOPO_TEST_LIBS)
tests_unit_topo_files_SOURCES = tests/unit/topo_files.c $(TOPO_TEST_SOURCES)
tests_unit_topo_files_LDADD = $(TOPO_TEST_LIBS)
endif
