mca_coll_gyre_la_SOURCES += \
    %D%/counters.c %D%/gather.c %D%/nvtx.c %D%/output.c %D%/prometheus.c %D%/record.c %D%/report.c %D%/table.c \
    %D%/timeline.c %D%/variables.c %D%/waits.c
mca_coll_gyre_la_CPPFLAGS += $(NVTX_CFLAGS)
