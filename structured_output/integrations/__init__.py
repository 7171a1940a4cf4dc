"""Adapters for engines. Each imports its engine only when it is used."""
