#!/bin/bash
# With the environment active:
#   sbatch jobs/xtx.sbatch samples.npy --components 10
#SBATCH --job-name=xtx
#SBATCH --ntasks=8
#SBATCH --time=01:00:00

python -m jobs.launch -m apps.xtx --out "runs/xtx-$SLURM_JOB_ID" "$@"
