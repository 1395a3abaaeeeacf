"""Which of several models the trials support."""
