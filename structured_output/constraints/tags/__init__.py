"""Structural tags: free text with constrained parts, as in tool calls."""
