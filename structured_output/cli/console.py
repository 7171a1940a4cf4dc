"""Everything but a command's result goes to stderr, through here."""

import sys


def say(message: str) -> None:
    """One line, whatever line breaks an engine put in the message."""
    show_progress("")
    print(" ".join(line.strip() for line in message.splitlines()), file=sys.stderr, flush=True)


def show_progress(message: str) -> None:
    """A line that the next one replaces. Only a terminal gets it."""
    if sys.stderr.isatty():
        print(f"\r\x1b[K{message}", end="", file=sys.stderr, flush=True)
