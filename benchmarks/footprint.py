"""What a manager on gpt2's vocabulary adds to the resident memory of a process that has only numpy."""

from __future__ import annotations

import pickle
import subprocess
import sys

from benchmarks.common import gpt2, parser, print_table
from reasoners.tokenizers import spellings_of

MEASURE = """
import pickle, sys
import numpy, psutil

def report(stage):
    print(stage, (psutil.Process().memory_info().rss - before) / 1e6, sep="\\t")

before = psutil.Process().memory_info().rss
from structured_output import Constraint, Request, StructuredOutputManager, Vocabulary
report("The import")
tokens = pickle.load(sys.stdin.buffer)
with StructuredOutputManager(Vocabulary(tokens, eos_token_ids=[len(tokens) - 1])) as manager:
    report("And the tokens, a `Vocabulary` and a manager")
    request = Request("r", [0], Constraint(json={"type": "object"}))
    manager.grammar_init(request)
    manager.wait(request)
    manager.masks([request])
    report("And a first request, without its compile worker")
"""


def main() -> None:
    parser(__doc__).parse_args()
    tokens = pickle.dumps(spellings_of(gpt2()).tokens)
    lines = subprocess.check_output([sys.executable, "-c", MEASURE], input=tokens).decode().splitlines()
    rows = [(stage, f"{float(megabytes):.0f}") for stage, megabytes in (line.split("\t") for line in lines)]
    print_table("A manager's own process", ["After", "MB added"], rows)


if __name__ == "__main__":
    main()
