noinst_LTLIBRARIES += libdriver.la libkernels.la
libdriver_la_SOURCES = kernels/cuda_api.h kernels/driver.c kernels/driver.h
libdriver_la_LIBADD = -ldl

libkernels_la_SOURCES = \
    kernels/activity.c kernels/activity.h \
    kernels/batch.c kernels/batch.h \
    kernels/context.c kernels/context.h \
    kernels/copy.c kernels/copy.h kernels/pinned.c \
    kernels/device.c kernels/device.h \
    kernels/graphs.c kernels/graphs.h \
    kernels/hooks.c kernels/hooks.h \
    kernels/image.c \
    kernels/launch.c kernels/launch.h \
    kernels/layout.c kernels/layout.h \
    kernels/memory.c kernels/memory.h \
    kernels/parameters.h \
    kernels/pointer.c kernels/pointer.h \
    kernels/reduction.h

device_sources = \
    kernels/device/combine.cuh \
    kernels/device/even.cuh \
    kernels/device/fused.cuh \
    kernels/device/kernels.cu \
    kernels/device/move.cuh \
    kernels/device/pack.cuh \
    kernels/device/platform.cuh \
    kernels/device/polled.cuh \
    kernels/device/shifted.cuh \
    kernels/device/tiny.cuh
EXTRA_DIST += $(device_sources)

if HAVE_NVCC
# No fused multiply-add: a complex product then has the same bits as on the host.
gyre.fatbin: $(device_sources) kernels/parameters.h kernels/reduction.h
	$(AM_V_GEN)$(NVCC) -std=c++17 -fatbin -fmad=false -I$(top_srcdir) $(NVCC_ARCH_FLAGS) $(NVCCFLAGS) \
	    $(top_srcdir)/kernels/device/kernels.cu -o $@
kernels/image.lo: gyre.fatbin
kernels/image.lo: AM_CPPFLAGS += -DGYRE_FATBIN='"gyre.fatbin"'
kernels/image.lo: export CCACHE_DISABLE = 1
CLEANFILES += gyre.fatbin
endif
