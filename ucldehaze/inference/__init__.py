"""Inference: from a caller's image to its result. `runner.py` holds the pipeline."""
