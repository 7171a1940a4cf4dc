"""The way back: from a model's output to its value, its calls, or the reason why it is invalid."""
