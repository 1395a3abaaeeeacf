"""Reports on single people: their place among controls, and their change."""
