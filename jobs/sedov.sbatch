#!/bin/bash
# With the environment active:
#   sbatch jobs/sedov.sbatch --nx 1024 --ny 1024
#SBATCH --job-name=sedov
#SBATCH --ntasks=8
#SBATCH --time=01:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

srun --mpi=pmi2 python -m apps.sedov --out "runs/sedov-$SLURM_JOB_ID" --resumable "$@"
status=$?

# On the signal, two minutes before the time limit, the run saves itself and exits with 75.
[ "$status" -eq 75 ] && exec scontrol requeue "$SLURM_JOB_ID"
exit "$status"
