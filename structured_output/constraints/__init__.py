"""A reader for each kind of constraint, which turns it into rules."""
