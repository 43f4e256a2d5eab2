noinst_LTLIBRARIES += libalgorithms.la
libalgorithms_la_SOURCES = \
    coll/algorithms/builder.c coll/algorithms/builder.h \
    coll/algorithms/cache.c coll/algorithms/cache.h \
    coll/algorithms/collective.c coll/algorithms/collective.h \
    coll/algorithms/cost.c coll/algorithms/cost.h \
    coll/algorithms/direct.c \
    coll/algorithms/exchange.c \
    coll/algorithms/method.h \
    coll/algorithms/plan.c coll/algorithms/plan.h \
    coll/algorithms/rail.c coll/algorithms/rail.h \
    coll/algorithms/rail_chain.c \
    coll/algorithms/rail_halving.c \
    coll/algorithms/rail_ring.c \
    coll/algorithms/rail_tree.c \
    coll/algorithms/rank_map.c coll/algorithms/rank_map.h \
    coll/algorithms/ring.c \
    coll/algorithms/ring_sockets.c \
    coll/algorithms/schedule.h \
    coll/algorithms/task.c coll/algorithms/task.h \
    coll/algorithms/tree.c
