"""From a table of text to the columns of trials."""
