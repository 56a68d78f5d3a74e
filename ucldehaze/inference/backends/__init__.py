"""The two implementations of preprocessing and correction: numba for the CPU, and torch for everything else."""
