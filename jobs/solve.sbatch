#!/bin/bash
# With the environment active:
#   sbatch jobs/solve.sbatch --shape 1024x1024 --method multigrid
#SBATCH --job-name=solve
#SBATCH --ntasks=8
#SBATCH --time=01:00:00

python -m jobs.launch -m apps.solve --out "runs/solve-$SLURM_JOB_ID" "$@"
