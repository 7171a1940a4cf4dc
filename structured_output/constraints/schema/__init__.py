"""Reads a JSON schema into rules, and checks finished output for what rules cannot say."""
