noinst_LTLIBRARIES += libalgorithms.la
libalgorithms_la_SOURCES = \
    coll/algorithms/collective.c coll/algorithms/collective.h \
    coll/algorithms/plan.h coll/algorithms/schedule.h
