"""The specification of a model, and what it means for given trials."""
