"""Checks our rows against an oracle's, on random walks with drafts. Fails on a difference of no known kind.

Ours runs twice: with the default bounds, and with so little room for masks that it evicts all the time.
"""

from __future__ import annotations

import argparse
import random
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.common import drawn, parser, print_table, started
from benchmarks.differences import Difference, kind_of
from benchmarks.subjects import Subject, corpus_subjects, tool_subjects
from benchmarks.vocabularies import TOKENIZERS
from structured_output import Status, StructuredOutputManager
from structured_output.testing import random_token
from structured_output.tokens.vocabulary import allows, tokens_of

STEPS, DRAFTS = 8, 3
WALKS_OF_A_SCHEMA = 3
UNKNOWN = "Of no known kind"


@dataclass
class Tally:
    compared: int = 0
    differing: int = 0
    kinds: Counter[str] = field(default_factory=Counter)
    names: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The constraints in which each kind was seen."""


@dataclass
class Managers:
    oracle: StructuredOutputManager
    ours: StructuredOutputManager
    tiny: StructuredOutputManager
    pieces: list[str]
    """Each token as text."""


class Walk:
    """One output of one constraint, on all three managers at once."""

    def __init__(self, managers: Managers, subject: Subject, tally: Tally, rng: random.Random) -> None:
        self._managers, self._subject, self._tally, self._rng = managers, subject, tally, rng
        self._sides = [
            (manager, started(manager, subject.constraint))
            for manager in (managers.oracle, managers.ours, managers.tiny)
        ]
        self._theirs, self._ours, self._tiny = (request for _, request in self._sides)

    def run(self, valid: list[int]) -> None:
        """Starts after a random part of a valid output, which a walk by chance would seldom reach."""
        tokens = valid[: self._rng.randint(0, len(valid))]
        for _ in range(STEPS):
            if not (self._is_going() and self._advance(tokens)):
                break
            path = self._random_path()
            self._compare(
                [t if self._rng.random() < 0.9 else self._rng.randrange(1_000) for t in path[:DRAFTS]]
            )
            tokens = path[: self._rng.randint(1, len(path))]
        else:
            self._is_going()  # The last rows may have failed a request.
        for manager, request in self._sides:
            manager.release(request)

    def _is_going(self) -> bool:
        theirs, ours, tiny = (manager.status(request) for manager, request in self._sides)
        if ours is not tiny:
            self._unknown(f"ours is {ours.name}, and with tiny bounds {tiny.name}: {self._tiny.error}")
        elif ours is not theirs:
            # An output that fails the oracle's final check is invalid, so it must not pass ours.
            if theirs is Status.FAILED and self._theirs.error.kind != "invalid_output":
                self._count("Only the oracle refuses the constraint, or gives up")
            else:
                error = self._ours.error or self._theirs.error
                self._unknown(f"ours is {ours.name}, and the oracle's {theirs.name}: {error}")
        return theirs is ours is tiny is Status.READY

    def _advance(self, tokens: list[int]) -> bool:
        """By as many of `tokens` as all allow. If they disagree on one, the next row shows it."""
        kept = min((manager.validate_tokens(request, tokens) for manager, request in self._sides), key=len)
        for manager, request in self._sides:
            request.append_output_token_ids(kept)
            manager.advance(request)
        return self._is_going()

    def _random_path(self) -> list[int]:
        oracle, path = self._managers.oracle, []
        twin = oracle.fork(self._theirs, "twin")
        while len(path) <= DRAFTS and oracle.status(twin) is Status.READY:
            path.append(random_token(oracle, twin, self._rng))
            twin.append_output_token_ids(path[-1:])
            oracle.advance(twin)
        oracle.release(twin)
        return path

    def _compare(self, draft: list[int]) -> None:
        masks = [manager.masks([request], {request.request_id: draft}) for manager, request in self._sides]
        if any(each.failed for each in masks):
            return  # `_is_going` judges that.
        taken: list[int] = []
        for at, rows in enumerate(zip(*(each.bitmask for each in masks), strict=True)):
            theirs, ours, tiny = (row.tobytes() for row in rows)
            self._tally.compared += 1
            self._tally.differing += not theirs == ours == tiny
            if ours != tiny:
                self._unknown("the bounds change a row", taken, self._difference(taken, ours, tiny))
            elif ours != theirs:
                difference = self._difference(taken, ours, theirs)
                if kind := kind_of(difference):
                    self._count(kind)
                else:
                    self._unknown("a row differs from the oracle's", taken, difference)
            if at < len(draft) and allows(ours, draft[at]) != allows(theirs, draft[at]):
                return  # The later rows follow different texts.
            if len(taken) == at < len(draft) and allows(ours, draft[at]):
                taken.append(draft[at])

    def _difference(self, taken: list[int], ours: bytes, theirs: bytes) -> Difference:
        def only(row: bytes, other: bytes) -> list[str]:
            tokens = np.setdiff1d(tokens_of(row), tokens_of(other), assume_unique=True)
            return [self._managers.pieces[token] for token in tokens]

        text = self._managers.ours.tokenizer.decode(self._ours.output_token_ids + taken)
        relaxed = set(self._theirs.unenforced) - set(self._ours.unenforced)
        return Difference(self._subject, text, only(ours, theirs), only(theirs, ours), relaxed)

    def _count(self, kind: str) -> None:
        self._tally.kinds[kind] += 1
        self._tally.names[kind].add(self._subject.name)

    def _unknown(
        self, what: str, taken: list[int] | None = None, difference: Difference | None = None
    ) -> None:
        name, constraint = self._subject.name, self._subject.constraint
        is_first = name not in self._tally.names.get(UNKNOWN, ())
        self._count(UNKNOWN)
        print(f"\n{name}, with key_order={constraint.key_order!r}: {what}")
        if is_first and constraint.kind == "json":
            print(f"  schema: {constraint.source}")
        print(f"  tokens: {self._ours.output_token_ids}, then the drafts {taken or []}")
        if difference:
            print(f"  text: {difference.text!r}")
            for side, tokens in (("ours", difference.only_ours), ("the other", difference.only_theirs)):
                print(f"  {len(tokens):,} tokens only in {side}: {tokens[:50]}")


def pieces_of(tokenizer: Any) -> list[str]:
    """Each is decoded after another token, so that SentencePiece keeps its leading space."""
    first = tokenizer.convert_tokens_to_ids("a")
    return [text[1:] for text in tokenizer.batch_decode([[first, token] for token in range(len(tokenizer))])]


def check(vocabulary: str, subjects: list[Subject], args: argparse.Namespace) -> Tally:
    tokenizer, tally = TOKENIZERS[vocabulary](), Tally()
    settings = [
        {"backend": args.oracle, "shared_mask_bytes": 0},  # So that every row is the oracle's own.
        {"backend": args.backend},
        {"backend": args.backend, "shared_mask_bytes": args.tiny_bytes},
    ]
    with ExitStack() as stack:
        # Synchronous, so that no clock decides a row.
        built = [
            stack.enter_context(StructuredOutputManager(tokenizer, synchronous=True, **each))
            for each in settings
        ]
        managers = Managers(*built, pieces_of(tokenizer))
        for subject in subjects:
            rng = random.Random(f"{args.seed} {subject.name}")
            for _ in range(args.tool_walks if subject.constraint.kind == "tools" else WALKS_OF_A_SCHEMA):
                text = rng.choice(subject.texts) if subject.texts and rng.random() < 0.8 else ""
                Walk(managers, subject, tally, rng).run(tokenizer.encode(text, add_special_tokens=False))
    return tally


def report(tallies: dict[str, Tally]) -> None:
    rows = [
        [name, f"{each.compared:,}", each.differing, each.kinds[UNKNOWN]] for name, each in tallies.items()
    ]
    print_table(
        "Our rows and the oracle's", ["Vocabulary", "Rows compared", "Rows that differ", UNKNOWN], rows
    )
    rows = [
        [vocabulary, kind, tally.kinds[kind], len(names), ", ".join(sorted(names)[:3])]
        for vocabulary, tally in tallies.items()
        for kind, names in tally.names.items()
    ]
    if rows:
        print_table("Differences", ["Vocabulary", "Kind", "Times", "Constraints", "Such as"], rows)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--backend", default="native", help="ours")
    arguments.add_argument("--oracle", default="guidance")
    arguments.add_argument("--vocabulary", nargs="+", choices=TOKENIZERS, default=list(TOKENIZERS))
    arguments.add_argument("--schemas", type=int, default=300, help="for each vocabulary; 3000 for all")
    arguments.add_argument("--tool-walks", type=int, default=30, help="for each list in each family")
    arguments.add_argument("--tiny-bytes", type=int, default=100_000, help="the small shared_mask_bytes")
    arguments.add_argument("--only", default="", help="only constraints with this in their name")
    arguments.add_argument("--seed", type=int, default=0)
    args = arguments.parse_args()
    if args.data is None:
        arguments.error("--data is needed")
    # A schema has the same order of keys and walks in any sample, so `--only` finds a difference again.
    orders = zip(corpus_subjects(args.data), corpus_subjects(args.data, key_order="any"), strict=True)
    rng = random.Random(args.seed)
    corpus = [each for each in map(rng.choice, orders) if args.only in each.name]
    tools = [each for each in tool_subjects(args.data) if args.only in each.name]
    tallies = {
        name: check(name, drawn(corpus, args.schemas, (args.seed, name)) + tools, args)
        for name in args.vocabulary
    }
    report(tallies)
    raise SystemExit(any(tally.kinds[UNKNOWN] or not tally.compared for tally in tallies.values()))


if __name__ == "__main__":
    main()
