"""Takes a constraint to a program on one engine: the cache, the threads and the choice of backend."""
