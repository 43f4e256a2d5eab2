noinst_LTLIBRARIES += libengine.la
libengine_la_SOURCES = \
    coll/areas.c \
    coll/ask.c \
    coll/ballot.h \
    coll/call.h \
    coll/claim.c \
    coll/counts.c \
    coll/dispute.c \
    coll/engine.c coll/engine.h \
    coll/exchange.c coll/exchange.h \
    coll/fused.c \
    coll/house.c \
    coll/keeper.c \
    coll/line.c coll/line.h \
    coll/locate.c \
    coll/placement.c \
    coll/places.h \
    coll/policy.c \
    coll/prepare.c \
    coll/proof.c \
    coll/reason.h \
    coll/roll.c coll/roll.h \
    coll/run.c \
    coll/shadow.c \
    coll/stepped.c \
    coll/vote.c \
    coll/warm.c \
    coll/watch.c coll/watch.h \
    coll/words.c
