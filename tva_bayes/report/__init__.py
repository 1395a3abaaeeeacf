"""Tables, figures and self-contained HTML reports."""
