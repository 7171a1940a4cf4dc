"""xgrammar, and the rewrites of the rules that it needs."""
