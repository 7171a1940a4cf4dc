"""How many random cases a test tries. `CORE_CASES=20` tries twenty times as many."""

import os
from random import Random


def for_seeds(count, check):
    """Calls `check` with one seeded generator after another."""
    for seed in range(round(count * float(os.environ.get("CORE_CASES", "1")))):
        try:
            check(Random(seed))
        except Exception as error:
            error.add_note(f"with seed {seed}")
            raise
