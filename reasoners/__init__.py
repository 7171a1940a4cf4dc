"""Finds where a model's reasoning ends and its answer begins."""

from reasoners.formats import Format
from reasoners.protocol import Reasoner
from reasoners.registry import get, markers, names, register

__all__ = ["Format", "Reasoner", "get", "markers", "names", "register"]
