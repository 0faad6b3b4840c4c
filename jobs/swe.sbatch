#!/bin/bash
# With the environment active:
#   sbatch jobs/swe.sbatch --nx 1024 --ny 1024 --case vortices --form scaled --steps 100000
# With --out DIR, it goes on with an unfinished run there.
#SBATCH --job-name=swe
#SBATCH --ntasks=8
#SBATCH --time=01:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

srun --mpi=pmi2 python -m apps.swe --out "runs/swe-$SLURM_JOB_ID" --resumable "$@"
status=$?

# On the signal, two minutes before the time limit, the run saves itself and exits with 75.
[ "$status" -eq 75 ] && exec scontrol requeue "$SLURM_JOB_ID"
exit "$status"
