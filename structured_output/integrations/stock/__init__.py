"""Keeps what a server's clients rely on from its stock backend: xgrammar, guidance or outlines.

`meaning.py` gives a request the meaning that it has there. What this library refuses all the same, each
server's `fallback.py` hands to that backend.
"""
