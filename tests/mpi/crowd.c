/* The least that makes gyre read other ranks' cards, for jobs with more ranks than the other tests take. */
#include <mpi.h>

int main(void)
{
    MPI_Comm comm;
    MPI_Init(NULL, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
