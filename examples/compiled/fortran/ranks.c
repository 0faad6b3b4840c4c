/* What the Fortran programs need of MPI. Without -DUSE_MPI there is one rank. */
#include <string.h>
#ifdef USE_MPI
#include <mpi.h>
#endif

extern int rank, ranks; /* The module grid has them. */

void start_ranks(void) {
    rank = 0, ranks = 1;
#ifdef USE_MPI
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
#endif
}

/* Send to the rank that is `step` ahead in a ring, and receive from the one that is as far behind. */
void pass_on(const void *sent, void *received, int bytes, int step) {
#ifdef USE_MPI
    MPI_Sendrecv(sent, bytes, MPI_BYTE, (rank + ranks + step) % ranks, 0, received, bytes, MPI_BYTE,
                 (rank + ranks - step) % ranks, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
#else
    memcpy(received, sent, bytes);
#endif
}

void end_ranks(void) {
#ifdef USE_MPI
    MPI_Finalize();
#endif
}
