"""How the names of model families are compared."""

import re


def plain(name: str) -> str:
    """Case and punctuation do not matter."""
    return re.sub(r"[\W_]", "", name.lower())
