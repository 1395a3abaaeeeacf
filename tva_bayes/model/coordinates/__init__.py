"""The unconstrained numbers that the sampler and the search for a maximum move."""
