#!/bin/bash
# With the environment active:
#   sbatch jobs/sedov.sbatch --nx 1024 --ny 1024
#SBATCH --job-name=sedov
#SBATCH --ntasks=8
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# Two minutes before the time limit, the run saves itself, and `launch` requeues the job.
source "$(python -c 'import jobs; print(*jobs.__path__)')/requeue.sh" || exit
launch python -m jobs.launch -m apps.sedov --out "runs/sedov-$SLURM_JOB_ID" --resumable "$@"
