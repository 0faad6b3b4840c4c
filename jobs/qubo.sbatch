#!/bin/bash
# With the environment active:
#   sbatch jobs/qubo.sbatch graph.txt --time-limit 3000
#SBATCH --job-name=qubo
#SBATCH --ntasks=8
#SBATCH --time=01:00:00

python -m jobs.launch -m apps.qubo --out "runs/qubo-$SLURM_JOB_ID" "$@"
