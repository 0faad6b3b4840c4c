#!/bin/bash
# With the environment active:
#   sbatch jobs/gemm.sbatch --shape 4096x4096x4096 --format f16
#SBATCH --job-name=gemm
#SBATCH --ntasks=8
#SBATCH --time=01:00:00

python -m jobs.launch -m apps.gemm --out "runs/gemm-$SLURM_JOB_ID" "$@"
