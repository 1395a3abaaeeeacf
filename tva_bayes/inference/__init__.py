"""Sampling, maximum likelihood, diagnostics and saved fits."""
