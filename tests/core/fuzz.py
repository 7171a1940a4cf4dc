"""Tries the properties on new seeds until its time is up. `make fuzz` runs it under the sanitizers."""

import argparse
import time
import traceback
from collections import Counter
from itertools import count
from pathlib import Path
from random import Random

from structured_output._core import LimitError
from structured_output.language.search import TooLargeError
from tests.core.properties import PROPERTIES


def outcome_of(check, seed):
    try:
        check(Random(seed))
    except TooLargeError:
        return "too large for the reference"
    except LimitError as error:
        print(f"{check.__name__} stops with seed {seed}: {error}", flush=True)
        return "past a limit"
    except Exception:
        print(f"{check.__name__} fails with seed {seed}\n{traceback.format_exc(limit=-1)}", flush=True)
        return "failed"
    return "passed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=int(time.time()), help="the first one")
    parser.add_argument("--only", default="", help="a part of a property's name")
    parser.add_argument("--note", type=Path, help="a file that names the running case, to read after a crash")
    options = parser.parse_args()
    checks = [check for check in PROPERTIES if options.only in check.__name__]
    outcomes, end = Counter(), time.monotonic() + options.seconds
    for seed in count(options.seed):
        for check in checks:
            if options.note:
                options.note.write_text(f"--only {check.__name__} --seed {seed}\n")
            outcomes[check.__name__, outcome_of(check, seed)] += 1
        if time.monotonic() > end:
            break
    print(f"{outcomes.total()} cases, seeds {options.seed} to {seed}")
    for (name, outcome), cases in sorted(outcomes.items()):
        print(f"{cases:8} {outcome}: {name}")
    return any(outcome == "failed" for _, outcome in outcomes)


if __name__ == "__main__":
    raise SystemExit(main())
