noinst_LTLIBRARIES += libnet.la
libnet_la_LIBADD = -ldl
libnet_la_SOURCES = btl/net/device_list.c btl/net/device_list.h btl/net/dropped.c btl/net/dropped.h \
    btl/net/net.c btl/net/net.h btl/net/oob.h \
    btl/net/peer.c btl/net/peer.h btl/net/pml.c btl/net/pml.h btl/net/transport.h
if HAVE_VERBS
libnet_la_SOURCES += \
    btl/net/verbs/bundle.c btl/net/verbs/bundle.h \
    btl/net/verbs/devices.c btl/net/verbs/devices.h \
    btl/net/verbs/library.c btl/net/verbs/library.h \
    btl/net/verbs/path.c btl/net/verbs/path.h \
    btl/net/verbs/protocol.h btl/net/verbs/notices.c btl/net/verbs/receive.c btl/net/verbs/send.c \
    btl/net/verbs/rails.c btl/net/verbs/rails.h btl/net/verbs/pairing.c \
    btl/net/verbs/registry.c btl/net/verbs/registry.h \
    btl/net/verbs/verbs.c
else
libnet_la_SOURCES += btl/net/verbs/absent.c
endif

check_PROGRAMS += tests/net/transports
tests_net_transports_CPPFLAGS = $(MPI_TEST_CPPFLAGS)
tests_net_transports_LDFLAGS = -no-install
tests_net_transports_LDADD = libnet.la libbase.la $(MPI_TEST_LIBS)
tests_net_transports_SOURCES = tests/net/post.c tests/net/rig.c tests/net/rig.h tests/net/suite.c \
    tests/net/transports.c tests/net/wires.c tests/net/wires.h tests/net/faults.c
EXTRA_DIST += tests/net/fault tests/net/in-vm tests/testbeds/rxe-vm

if HAVE_CMOCKA
if HAVE_VERBS
check_PROGRAMS += tests/unit/net_rails tests/unit/net_registry
TESTS += tests/unit/net_rails tests/unit/net_registry
tests_unit_net_rails_LDADD = libnet.la libbase.la $(CMOCKA_LIBS)
tests_unit_net_registry_LDADD = libnet.la libbase.la $(CMOCKA_LIBS)
endif
check_PROGRAMS += tests/unit/net_settings
TESTS += tests/unit/net_settings
tests_unit_net_settings_LDADD = libnet.la libbase.la $(CMOCKA_LIBS)
endif
