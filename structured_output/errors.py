"""The one error that callers see."""


class StructuredOutputError(ValueError):
    """A wrong call, or the reason why one request failed."""


class UnsupportedError(StructuredOutputError):
    """One engine cannot serve a constraint exactly; the other may."""
