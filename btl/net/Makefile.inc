noinst_LTLIBRARIES += libnet.la
libnet_la_SOURCES = btl/courier.h btl/net/device_list.c btl/net/device_list.h btl/net/letters.c btl/net/letters.h \
    btl/net/net.c btl/net/net.h btl/net/peer.c btl/net/peer.h btl/net/pml.c btl/net/pml.h btl/net/transport.h
libnet_la_SOURCES += btl/net/verbs/absent.c
