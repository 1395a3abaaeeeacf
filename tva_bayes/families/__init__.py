"""Parameters, and the families of distributions that they belong to."""
