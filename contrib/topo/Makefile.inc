bin_PROGRAMS += gyre-topo
gyre_topo_SOURCES = \
    contrib/topo/main.c contrib/topo/print_dot.c contrib/topo/print_json.c contrib/topo/print_text.c \
    contrib/topo/print_xml.c contrib/topo/print_xml.h contrib/topo/survey.c contrib/topo/survey.h
gyre_topo_LDADD = libalgorithms.la libtopo.la libbase.la
dist_man_MANS += contrib/topo/gyre-topo.1

TESTS += tests/unit/topo_tool.sh
EXTRA_DIST += tests/unit/topo_tool.sh
