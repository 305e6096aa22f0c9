/* Arguments: a count of FP32 elements, of rounds and of repeats. Prints the seconds of one sum, in the best repeat. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int count = atoi(argv[1]), rounds = atoi(argv[2]), repeats = atoi(argv[3]), rank;
  float *data = calloc(count, sizeof *data);
  double best = 1e9;
  while (repeats--) {
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int round = 0; round < rounds; round++)
      MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    double seconds = (MPI_Wtime() - start) / rounds;
    if (seconds < best) best = seconds;
  }
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (!rank) printf("%g\n", best);
  return MPI_Finalize();
}
