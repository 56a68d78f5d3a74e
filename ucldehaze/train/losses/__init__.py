"""The loss functions. `table.LOSSES` maps each recipe key to its function."""
