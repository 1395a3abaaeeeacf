"""From fits to tables."""
