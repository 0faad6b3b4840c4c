/* Shallow water on a periodic C grid, by Sadourny's scheme with leapfrog steps and a time filter:
 * shallow_water [SIDE [STEPS]]. Lengths are in cells and speeds in cells a step, so f16 can hold
 * them. With -DUSE_MPI, each rank has a band of rows. */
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
typedef real *restrict field;

static int rank = 0, ranks = 1, n, rows;

#define EACH_POINT(k)              \
    for (int i = 1; i <= rows; i++) \
        for (int k = i * n + 1, end = k + n - 2; k < end; k++)

static void exchange(real *a) {
    size_t bytes = n * sizeof *a;
#ifdef USE_MPI
    int above = (rank + ranks - 1) % ranks, below = (rank + 1) % ranks;
    MPI_Sendrecv(a + n, bytes, MPI_BYTE, above, 0, a + (rows + 1) * n, bytes, MPI_BYTE, below, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(a + rows * n, bytes, MPI_BYTE, below, 1, a, bytes, MPI_BYTE, above, 1,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
#else
    memcpy(a + (rows + 1) * n, a + n, bytes);
    memcpy(a, a + rows * n, bytes);
#endif
    for (int i = 0; i < rows + 2; i++)
        a[i * n] = a[i * n + n - 2], a[i * n + n - 1] = a[i * n + 1];
}

static void fluxes(field cu, field cv, field z, field h, field u, field v, field p) {
    EACH_POINT(k) {
        cu[k] = (p[k] + p[k - 1]) * u[k] / 2;
        cv[k] = (p[k] + p[k - n]) * v[k] / 2;
        z[k] = 4 * (v[k] - v[k - 1] - u[k] + u[k - n]) / (p[k] + p[k - 1] + p[k - n] + p[k - n - 1]);
        h[k] = p[k] + (u[k] * u[k] + u[k + 1] * u[k + 1] + v[k] * v[k] + v[k + n] * v[k + n]) / 4;
    }
    exchange(cu), exchange(cv), exchange(z), exchange(h);
}

static void tendencies(field du, field dv, field dp, field cu, field cv, field z, field h) {
    EACH_POINT(k) {
        du[k] = (z[k] + z[k + n]) * (cv[k] + cv[k - 1] + cv[k + n] + cv[k + n - 1]) / 8 - h[k] + h[k - 1];
        dv[k] = h[k - n] - h[k] - (z[k] + z[k + 1]) * (cu[k] + cu[k + 1] + cu[k - n] + cu[k - n + 1]) / 8;
        dp[k] = cu[k] - cu[k + 1] + cv[k] - cv[k + n];
    }
}

static void leap(field now, field old, field change, real steps, real filter) {
    EACH_POINT(k) {
        real next = old[k] + steps * change[k];
        old[k] = now[k] + filter * (next - 2 * now[k] + old[k]);
        now[k] = next;
    }
    exchange(now);
}

int main(int argc, char **argv) {
#ifdef USE_MPI
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
#endif
    int side = argc > 1 ? atoi(argv[1]) : 32, steps = argc > 2 ? atoi(argv[2]) : 50;
    n = side + 2, rows = side / ranks;
    real *f[13];
    for (int number = 0; number < 13; number++)
        f[number] = calloc((rows + 2) * n, sizeof(real));
    real **now = f, **old = f + 3, **change = f + 6, **flux = f + 9;
    EACH_POINT(k) {
        real y = (real)(rank * rows + i) / side, x = (real)(k - i * n) / side;
        now[2][k] = old[2][k] = (1 + 4 * x * (1 - x) * y * (1 - y)) / 20;
        now[0][k] = old[0][k] = y * (1 - y) / 10;
    }
    exchange(now[0]), exchange(now[2]);
    for (int step = 0; step < steps; step++) {
        fluxes(flux[0], flux[1], flux[2], flux[3], now[0], now[1], now[2]);
        tendencies(change[0], change[1], change[2], flux[0], flux[1], flux[2], flux[3]);
        for (int number = 0; number < 3; number++)
            leap(now[number], old[number], change[number], step ? 2 : 1, step ? 0.001 : 0);
    }
    for (int i = 1, k = n + side / 3; i <= rows; i++, k += n)
        if ((rank * rows + i) % (side / 8) == 0)
            printf("row %d: u %.17g v %.17g p %.17g\n", rank * rows + i, (double)now[0][k],
                   (double)now[1][k], (double)now[2][k]);
#ifdef USE_MPI
    MPI_Finalize();
#endif
    return 0;
}
