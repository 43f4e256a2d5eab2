noinst_LTLIBRARIES += libengine.la
libengine_la_SOURCES = \
    coll/agree/exchange.c coll/agree/exchange.h \
    coll/agree/mismatch.c coll/agree/mismatch.h \
    coll/agree/probe.c coll/agree/probe.h \
    coll/agree/sync.h \
    coll/agree/team.h \
    coll/agree/vote.c coll/agree/vote.h \
    coll/agree/watchdog.c coll/agree/watchdog.h \
    coll/comm.c coll/comm.h \
    coll/desc/call.h \
    coll/desc/locate.c \
    coll/desc/reason.h \
    coll/desc/strings.c \
    coll/exec/bounce.c coll/exec/bounce.h \
    coll/exec/fused.c coll/exec/fused.h \
    coll/exec/pipeline.c coll/exec/pipeline.h \
    coll/exec/stepped.c coll/exec/stepped.h \
    coll/op.c coll/op.h \
    coll/policy.c coll/policy.h \
    coll/queue.c coll/queue.h \
    coll/reserve/mappings.c coll/reserve/mappings.h \
    coll/reserve/offer.c coll/reserve/offer.h \
    coll/reserve/reservation.c coll/reserve/reservation.h \
    coll/reserve/scope.h \
    coll/reserve/selection.c coll/reserve/selection.h \
    coll/setup/bootstrap.c coll/setup/bootstrap.h \
    coll/setup/proof.c coll/setup/proof.h \
    coll/setup/topology.c coll/setup/topology.h
