#!/bin/bash
# With the environment active:
#   sbatch jobs/stencil.sbatch --kernel wave25 --shape 64x512x512 --steps 10000
#SBATCH --job-name=stencil
#SBATCH --ntasks=8
#SBATCH --time=01:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

srun --mpi=pmi2 python -m apps.stencil --out "runs/stencil-$SLURM_JOB_ID" --resumable "$@"
status=$?

# On the signal, two minutes before the time limit, the run saves itself and exits with 75.
[ "$status" -eq 75 ] && exec scontrol requeue "$SLURM_JOB_ID"
exit "$status"
