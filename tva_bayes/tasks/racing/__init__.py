"""What the tasks share in which a display's items race for a place in memory."""
