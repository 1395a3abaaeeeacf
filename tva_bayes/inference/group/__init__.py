"""Sampling a hierarchical model."""
