"""The values of each operation, computed on one block per rank."""
