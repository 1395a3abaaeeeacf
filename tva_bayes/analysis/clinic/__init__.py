"""One person among controls: norms, their place, and their change."""
