"""Evidence for models, and their comparison."""
