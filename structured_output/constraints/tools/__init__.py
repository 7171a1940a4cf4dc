"""Tool lists as constraints."""
