"""What a design can measure."""
