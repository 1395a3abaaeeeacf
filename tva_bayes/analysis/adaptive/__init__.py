"""Choosing displays: as a person responds, or beforehand for a population."""
