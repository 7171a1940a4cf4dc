"""`Constraint`, and a reader for each kind that turns it into rules."""
