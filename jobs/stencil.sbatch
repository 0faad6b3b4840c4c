#!/bin/bash
# With the environment active:
#   sbatch jobs/stencil.sbatch --kernel wave25 --shape 64x512x512 --steps 10000
#SBATCH --job-name=stencil
#SBATCH --ntasks=8
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# Two minutes before the time limit, the run saves itself, and `launch` requeues the job.
source "$(python -c 'import jobs; print(*jobs.__path__)')/requeue.sh" || exit
launch python -m jobs.launch -m apps.stencil --out "runs/stencil-$SLURM_JOB_ID" --resumable "$@"
