noinst_LTLIBRARIES += librma.la
librma_la_SOURCES = %D%/target.c
