"""MPI: start-up, agreement on failures, block decomposition and exchange."""
