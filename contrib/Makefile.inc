check_LTLIBRARIES += tests/site/libcuda_extras.la
tests_site_libcuda_extras_la_SOURCES = tests/site/cuda_extras.c
tests_site_libcuda_extras_la_LDFLAGS = -module -avoid-version -rpath /nowhere
