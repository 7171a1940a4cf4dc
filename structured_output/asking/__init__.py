"""What asking a model takes, whatever engine runs it: the prompt, the constraint and the answer."""
