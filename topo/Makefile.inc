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
