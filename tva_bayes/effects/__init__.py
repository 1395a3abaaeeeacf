"""What a group fit says about the population: effects, contrasts, new subjects and patients."""
