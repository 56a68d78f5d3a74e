"""Training for both generators: recipes, data, losses and the loop."""
