"""Takes a constraint to a program on one backend.

`compiler.py` has the cache, and gives each new constraint to a thread from `threads.py`. There `program.py`
chooses the backend, and has a process from `workers.py` run `translation.py`.
"""
