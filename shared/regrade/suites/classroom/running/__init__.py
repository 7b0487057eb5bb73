"""Building and running a student's code, within limits and out of reach of anything else."""
