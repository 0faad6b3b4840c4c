#!/bin/bash
# With the environment active:
#   sbatch jobs/sedov.sbatch --nx 1024 --ny 1024
#SBATCH --job-name=sedov
#SBATCH --ntasks=8
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# On the signal, two minutes before the time limit, the run saves itself and exits with 75.
trap 'woken=1; kill -USR1 "$run"' USR1
python -m jobs.launch -m apps.sedov --out "runs/sedov-$SLURM_JOB_ID" --resumable "$@" &
run=$!
while woken=; wait "$run"; status=$?; [ "$woken" ]; do :; done

# The last task of an array has the array's own id, by which Slurm would requeue every task.
job=$SLURM_JOB_ID
[ "$job" = "$SLURM_ARRAY_JOB_ID" ] && job+=_$SLURM_ARRAY_TASK_ID
[ "$status" -eq 75 ] && exec scontrol requeue "$job"
exit "$status"
