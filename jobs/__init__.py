"""Many runs: Slurm scripts, sweeps and comparisons. It has commands, and no Python API."""
