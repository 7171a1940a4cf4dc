"""A grammar backend for SGLang. Start reading at plugin.py."""
