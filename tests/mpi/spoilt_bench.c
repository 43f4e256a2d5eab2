/* Linked into gyre-bench, this makes collectives on host memory go wrong in ways that the benchmark must notice. Its
 * own calls use none of these. */
#include <mpi.h>
#include <unistd.h>

/* The last element is off by one on every rank. */
int MPI_Scan(const void *input, void *output, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm)
{
    int result = PMPI_Scan(input, output, count, type, op, comm);
    ((float *)output)[count - 1] += 1;
    return result;
}

/* Only the first call writes anything. */
int MPI_Reduce(const void *input, void *output, int count, MPI_Datatype type, MPI_Op op, int root, MPI_Comm comm)
{
    static int calls;
    return calls++ ? MPI_SUCCESS : PMPI_Reduce(input, output, count, type, op, root, comm);
}

/* One rank reports an error. */
int MPI_Exscan(const void *input, void *output, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    int result = PMPI_Exscan(input, output, count, type, op, comm);
    return rank == 1 ? MPI_ERR_TRUNCATE : result;
}

/* It never ends. */
int MPI_Reduce_scatter(const void *input, void *output, const int counts[], MPI_Datatype type, MPI_Op op, MPI_Comm comm)
{
    pause();
    return PMPI_Reduce_scatter(input, output, counts, type, op, comm);
}
