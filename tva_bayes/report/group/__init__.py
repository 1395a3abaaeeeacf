"""The report on a group fit."""
