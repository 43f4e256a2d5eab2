noinst_LTLIBRARIES += libp2p.la
libp2p_la_SOURCES = %D%/cell.c %D%/copy.c %D%/eager.c %D%/enqueued.c %D%/launcher.c %D%/reach.c %D%/receiver.c \
    %D%/sender.c
