"""A request's state, and the rows of one step. Start reading at batch.py."""
