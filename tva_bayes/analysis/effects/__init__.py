"""What a fit says about conditions, groups and single people."""
