"""Readers that turn a tool's arguments, in any style, into JSON text while they are written.

Each is a generator over a `Cursor`, and gives its pieces to a function called `send`. It sends only what no
later text can change, and stops where the arguments end.
"""
