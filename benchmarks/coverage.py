"""How many real schemas are served, and whether anything invalid gets through."""

from __future__ import annotations

import json
import random
import statistics
import time
from collections import Counter
from pathlib import Path
from typing import Any

import jsonschema
import llguidance
import llguidance.hf
import regex

from benchmarks.common import gpt2, parser, print_table, read_lines, started, written
from structured_output import Constraint, Request, Status, StructuredOutputManager
from structured_output.testing import random_token
from structured_output.tokens.vocabulary import allows

RANDOM_SCHEMAS = 500
RANDOM_TOKENS = 600


def run_text(manager: StructuredOutputManager, constraint: Constraint, text: str) -> tuple[bool, bool]:
    """Whether each token and then EOS is set in the mask, and whether the request then finishes."""
    request = started(manager, constraint)
    for token in (*manager.tokenizer.encode(text), manager.tokenizer.eos_token_id):
        masks = manager.masks([request])
        if masks.failed or not allows(masks.bitmask[0].tobytes(), token):
            return False, False
        request.append_output_token_ids([token])
        manager.advance(request)
    return True, manager.status(request) is Status.FINISHED


def shuffled(data: Any, rng: random.Random) -> Any:
    if isinstance(data, dict):
        return {key: shuffled(data[key], rng) for key in rng.sample(list(data), len(data))}
    return [shuffled(item, rng) for item in data] if isinstance(data, list) else data


def shuffled_maskbench(manager: StructuredOutputManager, cases: list[Any]) -> list[tuple[str, str]]:
    rng = random.Random(0)
    results: dict[bool, list[bool]] = {True: [], False: []}
    for case in cases:
        constraint = Constraint(json=case["schema"], key_order="any")
        for test in case["tests"]:
            results[test["valid"]].append(
                run_text(manager, constraint, written(shuffled(test["data"], rng)))[1]
            )
    return [
        (
            f"any: shuffled {'valid' if valid else 'invalid'} instances that finish",
            share(sum(ends), len(ends)),
        )
        for valid, ends in results.items()
    ]


def maskbench(
    manager: StructuredOutputManager, cases: list[Any], key_order: Any, verbose: bool
) -> list[tuple[str, str]]:
    tally: Counter[str] = Counter()
    for case in cases:
        constraint = Constraint(json=case["schema"], key_order=key_order)
        request = started(manager, constraint)
        faults = {"refused"} if request.error else set()
        for test in () if request.error else case["tests"]:
            through, finished = run_text(manager, constraint, written(test["data"]))
            if test["valid"] and not finished:
                faults.add("stop a valid instance")
            if through and not test["valid"]:
                faults.add("let an invalid instance past the masks")
                if finished or not request.unenforced:
                    faults.add("let an invalid instance finish, or pass with nothing unenforced")
        tally.update(
            [*(faults or ["pass by masks alone"]), *["have something unenforced"] * bool(request.unenforced)]
        )
        if verbose and (faults or request.unenforced):
            print(case["name"], sorted(faults), request.error or "", request.unenforced[:3], flush=True)
    tally["let an invalid instance finish, or pass with nothing unenforced"] += 0
    return [
        (f"{key_order}: schemas that {name}", share(count, len(cases))) for name, count in tally.most_common()
    ]


def test_suite(manager: StructuredOutputManager, folder: Path, verbose: bool) -> list[tuple[str, str]]:
    results: dict[bool, list[bool]] = {True: [], False: []}
    for path in sorted(folder.glob("*.json")):
        for group in json.loads(path.read_text(encoding="utf-8")):
            for test in group["tests"]:
                _, finished = run_text(manager, Constraint(json=group["schema"]), written(test["data"]))
                results[test["valid"]].append(finished)
                if verbose and finished != test["valid"]:
                    print(path.name, test["valid"], group["description"], "/", test["description"])
    return [
        (f"{'Valid' if valid else 'Invalid'} test-suite instances that finish", share(sum(ends), len(ends)))
        for valid, ends in results.items()
    ]


def random_walks(manager: StructuredOutputManager, cases: list[Any], verbose: bool) -> list[tuple[str, str]]:
    rng = random.Random(0)
    tally = Counter({"reach a dead end": 0, "finish invalid": 0})
    usable = [case for case in cases if not started(manager, Constraint(json=case["schema"])).error]
    for case in usable[:RANDOM_SCHEMAS]:
        request = started(manager, Constraint(json=case["schema"]))
        while manager.status(request) is Status.READY and len(request.all_token_ids) <= RANDOM_TOKENS:
            request.append_output_token_ids([random_token(manager, request, rng)])
            manager.advance(request)
        tally[outcome := walk_outcome(manager, request, case["schema"])] += 1
        if verbose and outcome in ("reach a dead end", "finish invalid"):
            print(case["name"], outcome, request.error, manager.text(request).answer[-200:])
    return [
        (f"Random outputs that {name}", share(count, tally.total())) for name, count in tally.most_common()
    ]


def walk_outcome(manager: StructuredOutputManager, request: Request, schema: Any) -> str:
    if manager.status(request) is Status.READY:
        return f"are still going at {RANDOM_TOKENS} tokens"
    if request.error is not None:
        return "fail the final check" if "breaks" in str(request.error) else "reach a dead end"
    return "finish valid" if is_valid(schema, manager.text(request).answer) else "finish invalid"


def is_valid(schema: Any, text: str) -> bool:
    """By `jsonschema`, with the classes of ECMA-262: all ASCII, except for spaces."""

    def pattern(validator: Any, source: str, value: Any, _: Any) -> Any:
        modes = (regex.ASCII, regex.UNICODE) if r"\s" in source else (regex.ASCII,)
        if isinstance(value, str) and not any(regex.search(source, value, mode) for mode in modes):
            yield jsonschema.ValidationError("no match")

    plain = jsonschema.validators.validator_for(schema)
    return bool(jsonschema.validators.extend(plain, {"pattern": pattern})(schema).is_valid(json.loads(text)))


def ready_times(tokenizer: Any, cases: list[Any]) -> list[tuple[str, str]]:
    table = llguidance.hf.from_tokenizer(tokenizer)
    ours, bare = [], []
    with StructuredOutputManager(tokenizer) as manager:
        for case in cases:
            text = json.dumps(case["schema"])
            first = time.perf_counter()
            matcher = llguidance.LLMatcher(
                table, llguidance.LLMatcher.grammar_from_json_schema(text), log_level=0
            )
            second = time.perf_counter()
            started(manager, Constraint(json=text))
            if not matcher.is_error():
                ours.append(time.perf_counter() - second)
                bare.append(second - first)
    return [
        (f"Median ready time, {name}", f"{statistics.median(times) * 1e3:.2f} ms")
        for name, times in (("ours", ours), ("bare llguidance", bare))
    ]


def share(count: int, total: int) -> str:
    return f"{count} of {total} ({count / total:.1%})"


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--backend", default="auto")
    arguments.add_argument("--limit", type=int, help="use only the first schemas")
    arguments.add_argument("--verbose", action="store_true", help="list each case that is not a clean pass")
    args = arguments.parse_args()
    if args.data is None:
        arguments.error("--data is needed")
    tokenizer, cases = gpt2(), read_lines(args.data / "maskbench.jsonl.gz")[: args.limit]
    with StructuredOutputManager(tokenizer, backend=args.backend) as manager:
        rows = maskbench(manager, cases, "required", args.verbose)
        rows += maskbench(manager, cases, "any", args.verbose) + shuffled_maskbench(manager, cases)
        rows += test_suite(manager, args.data / "json-schema-test-suite", args.verbose)
        rows += random_walks(manager, cases[: 2 * RANDOM_SCHEMAS], args.verbose)
    print_table("Coverage", ["Measure", "Result"], rows + ready_times(tokenizer, cases))


if __name__ == "__main__":
    main()
