"""An engine-neutral grammar: every constraint is read into it, and every backend is written from it."""
