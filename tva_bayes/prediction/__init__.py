"""What a model says will happen: simulation, prediction, predictive checks and planning."""
