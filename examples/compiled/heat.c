/* Heat in a periodic square, by explicit steps: heat [SIDE [STEPS]]. With -DUSE_MPI, each rank has
 * a band of rows. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef USE_MPI
#include <mpi.h>
#endif

#ifndef REAL
#define REAL double
#endif
typedef REAL real;

static int rank = 0, ranks = 1;

static void exchange(real *t, int rows, int n) {
    size_t bytes = n * sizeof *t;
#ifdef USE_MPI
    int above = (rank + ranks - 1) % ranks, below = (rank + 1) % ranks;
    MPI_Sendrecv(t + n, bytes, MPI_BYTE, above, 0, t + (rows + 1) * n, bytes, MPI_BYTE, below, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(t + rows * n, bytes, MPI_BYTE, below, 1, t, bytes, MPI_BYTE, above, 1,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
#else
    memcpy(t + (rows + 1) * n, t + n, bytes);
    memcpy(t, t + rows * n, bytes);
#endif
    for (int i = 0; i < rows + 2; i++)
        t[i * n] = t[i * n + n - 2], t[i * n + n - 1] = t[i * n + 1];
}

static void diffuse(real *restrict next, const real *restrict t, int rows, int n, real rate) {
    for (int i = 1; i <= rows; i++)
        for (int k = i * n + 1; k < (i + 1) * n - 1; k++)
            next[k] = t[k] + rate * (t[k - 1] + t[k + 1] + t[k - n] + t[k + n] - 4 * t[k]);
}

int main(int argc, char **argv) {
#ifdef USE_MPI
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
#endif
    int side = argc > 1 ? atoi(argv[1]) : 32, steps = argc > 2 ? atoi(argv[2]) : 50;
    int n = side + 2, rows = side / ranks;
    real *t = calloc((rows + 2) * n, sizeof *t), *next = calloc((rows + 2) * n, sizeof *t);
    for (int i = 1; i <= rows; i++)
        for (int j = 1; j <= side; j++) {
            real y = (real)(rank * rows + i) / side, x = (real)j / side;
            t[i * n + j] = 280 + 300 * x * (1 - x) * y * (1 - y);
        }
    for (int step = 0; step < steps; step++) {
        exchange(t, rows, n);
        diffuse(next, t, rows, n, 0.2);
        real *old = t;
        t = next, next = old;
    }
    for (int i = 1; i <= rows; i++)
        if ((rank * rows + i) % (side / 8) == 0)
            printf("row %d: %.17g\n", rank * rows + i, (double)t[i * n + side / 3]);
#ifdef USE_MPI
    MPI_Finalize();
#endif
    return 0;
}
