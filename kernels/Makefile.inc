noinst_LTLIBRARIES += libdriver.la
libdriver_la_SOURCES = kernels/cuda_api.h kernels/driver.c kernels/driver.h
libdriver_la_LIBADD = -ldl
