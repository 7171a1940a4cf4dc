"""Python's callables as tools: what the model is shown, and how a call is run."""
