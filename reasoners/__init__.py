"""Finds where a model's reasoning ends and its answer begins."""

from reasoners.formats import Format
from reasoners.protocol import Reasoner
from reasoners.registry import detect, get, markers, names, register

__all__ = ["Format", "Reasoner", "detect", "get", "markers", "names", "register"]
