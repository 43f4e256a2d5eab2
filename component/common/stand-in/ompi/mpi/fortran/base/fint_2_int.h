/* Open MPI's ompi/op/op.h includes this header, which distributions do not install. It is used only where the real one
 * is missing. */
#ifndef OMPI_INT_2_FINT
#define OMPI_INT_2_FINT(a) ((MPI_Fint)(a))
#endif
