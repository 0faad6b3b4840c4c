#!/bin/bash
# With the environment active:
#   sbatch jobs/swe.sbatch --nx 1024 --ny 1024 --case vortices --form scaled --steps 100000
# With --out DIR, it goes on with an unfinished run there.
#SBATCH --job-name=swe
#SBATCH --ntasks=8
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# Two minutes before the time limit, the run saves itself, and `launch` requeues the job.
source "$(python -c 'import jobs; print(*jobs.__path__)')/requeue.sh" || exit
launch python -m jobs.launch -m apps.swe --out "runs/swe-$SLURM_JOB_ID" --resumable "$@"
