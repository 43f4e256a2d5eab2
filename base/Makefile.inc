noinst_LTLIBRARIES += libbase.la
libbase_la_SOURCES = \
    base/clock.h \
    base/log.c base/log.h \
    base/numbers.h \
    base/patience.h \
    base/settings.c base/settings.h \
    base/status.c base/status.h \
    base/utf8.h
