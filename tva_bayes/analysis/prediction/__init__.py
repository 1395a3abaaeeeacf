"""What given or fitted people would do."""
