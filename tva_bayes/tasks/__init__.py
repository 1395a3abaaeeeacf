"""One module for each kind of response."""
