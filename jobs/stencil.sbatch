#!/bin/bash
# With the environment active:
#   sbatch jobs/stencil.sbatch --kernel wave25 --shape 64x512x512 --steps 10000
#SBATCH --job-name=stencil
#SBATCH --ntasks=8
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# On the signal, two minutes before the time limit, the run saves itself and exits with 75.
trap 'woken=1; kill -USR1 "$run"' USR1
python -m jobs.launch -m apps.stencil --out "runs/stencil-$SLURM_JOB_ID" --resumable "$@" &
run=$!
while woken=; wait "$run"; status=$?; [ "$woken" ]; do :; done

# The last task of an array has the array's own id, by which Slurm would requeue every task.
job=$SLURM_JOB_ID
[ "$job" = "$SLURM_ARRAY_JOB_ID" ] && job+=_$SLURM_ARRAY_TASK_ID
[ "$status" -eq 75 ] && exec scontrol requeue "$job"
exit "$status"
