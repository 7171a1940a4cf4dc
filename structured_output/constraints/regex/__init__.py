"""Reads regular expressions into terms."""
