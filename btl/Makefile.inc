noinst_LTLIBRARIES += libbtl.la
libbtl_la_SOURCES = \
    btl/courier.h \
    btl/exports.c btl/exports.h \
    btl/imports.c btl/imports.h \
    btl/scratch.c btl/scratch.h \
    btl/segment.c btl/segment.h
