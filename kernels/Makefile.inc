noinst_LTLIBRARIES += libdriver.la libkernels.la
libdriver_la_SOURCES = %D%/driver.c
libdriver_la_LIBADD = -ldl

libkernels_la_SOURCES = \
    %D%/activity.c %D%/batch.c %D%/context.c %D%/copy.c %D%/device.c %D%/graphs.c %D%/hooks.c %D%/host.c \
    %D%/image.c %D%/launch.c %D%/layout.c %D%/memcpy.c %D%/memory.c %D%/multicast.c %D%/pinned.c %D%/pointer.c \
    %D%/room.c %D%/stream.c %D%/tenants.c %D%/virtual.c

device_sources = $(wildcard $(srcdir)/kernels/device/*.cu $(srcdir)/kernels/device/*.cuh)
EXTRA_DIST += $(device_sources)

if HAVE_NVCC
# No fused multiply-add: a complex product then has the same bits as on the host.
gyre.fatbin: $(device_sources) kernels/enqueued.h kernels/messages.h kernels/parameters.h kernels/reduction.h
	$(AM_V_GEN)$(NVCC) -std=c++17 -fatbin -fmad=false -I$(top_srcdir) $(NVCC_ARCH_FLAGS) $(NVCCFLAGS) \
	    $(top_srcdir)/kernels/device/kernels.cu -o $@
kernels/image.lo: gyre.fatbin
kernels/image.lo: AM_CPPFLAGS += -DGYRE_FATBIN='"gyre.fatbin"'
kernels/image.lo: export CCACHE_DISABLE = 1
CLEANFILES += gyre.fatbin
endif
