"""Training data: image pools, synthetic pairs and batches."""
