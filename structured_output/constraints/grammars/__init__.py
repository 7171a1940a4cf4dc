"""Reads GBNF and Lark."""
