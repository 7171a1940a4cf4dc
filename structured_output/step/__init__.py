"""A request's state, and the rows of one step."""
