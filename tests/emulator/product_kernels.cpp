/* gyre's own kernels, compiled for the CPU: cpu/ comes first on the include path and supplies their platform. */
#include "kernels/device/kernels.cu"
