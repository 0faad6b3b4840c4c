#!/bin/bash
# With the environment active:
#   sbatch jobs/qubo.sbatch graph.txt --time-limit 3000
#SBATCH --job-name=qubo
#SBATCH --ntasks=8
#SBATCH --time=01:00:00

srun --mpi=pmi2 python -m apps.qubo --out "runs/qubo-$SLURM_JOB_ID" "$@"
