#!/bin/bash
# With the environment active:
#   sbatch jobs/fft.sbatch --shape 256x256x256
#SBATCH --job-name=fft
#SBATCH --ntasks=8
#SBATCH --time=01:00:00

python -m jobs.launch -m apps.fft --out "runs/fft-$SLURM_JOB_ID" "$@"
