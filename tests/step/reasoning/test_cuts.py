"""However a stream is cut into steps and draft windows, it behaves as it does one token at a time."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reasoners
from structured_output import Constraint, DraftTree, Status
from tests.step.reasoning.bench import ANSWER, JSON, LAYERS, TwoMethods, boundary
from tests.step.reasoning.families import FAMILIES, Family

TWO_METHODS = Family("", start="", end="###")
ANSWERS = [
    (JSON, ANSWER),
    (Constraint(regex="(<[a-z]>|Here is one)+", max_whitespace=2), "<b>Here is one"),
    (Constraint(grammar='root ::= ("<tool_call>" | "Here") [a-z ]+'), "<tool_call>go on"),
    (Constraint(choice=["Here", "Here is one"]), "Here is one"),
    (None, "Anything at all"),
]


@st.composite
def streams(draw, bench):
    """A way to start a request, and tokens that it allows up to its end."""
    family = draw(st.sampled_from([*FAMILIES, TWO_METHODS]))
    constraint, answer = draw(st.sampled_from(ANSWERS))
    budget = draw(st.integers(0, 12) if constraint is None else st.none() | st.integers(0, 12))
    if family is TWO_METHODS:
        constraint, budget = constraint or JSON, None
    near_misses = [family.end[:-1], family.end[1:], family.start, "<", ".", " so", "é", "\n"]
    thought = "".join(draw(st.lists(st.sampled_from(near_misses), max_size=4)))
    ending = draw(st.sampled_from([family.end, family.end + "\n\n", family.end + " ", family.implicit_end]))
    in_prompt, text = draw(
        st.sampled_from(
            [
                (family.start, thought + ending),
                ("", family.start + thought + ending),
                ("", ""),
                (family.off, ""),
            ]
        )
    )
    text += answer
    cuts = sorted(draw(st.sets(st.integers(0, len(text)), max_size=4)))
    wanted = bench.ids(*(text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)), bench.eos)

    reasoner = reasoners.get(family.name) if family.name else TwoMethods

    def start():
        return bench.start(reasoner, family.prompt() + in_prompt, constraint, thinking_budget=budget)

    # Where a wanted token is banned, as by the budget, an allowed one goes first.
    request = start()
    while wanted and len(request.output_token_ids) < 40 and bench.status(request) is Status.READY:
        is_allowed = is_set(bench.rows(request)[0], wanted[0])
        bench.feed(request, wanted.pop(0) if is_allowed else min(bench.allowed(request)))
    return start, request.output_token_ids


def is_set(row, token):
    return 0 <= token < 32 * len(row) and bool(row[token >> 5] >> (token & 31) & 1)


def one_at_a_time(bench, request, tokens):
    """The row before each token and after the last, and how many tokens those rows allow."""
    rows, count = [bench.rows(request)[0]], 0
    for token in tokens:
        if not is_set(rows[-1], token):
            break
        bench.feed(request, token)
        rows.append(bench.rows(request)[0])
        count += 1
    return rows + rows[-1:] * (len(tokens) - count), count


def replayed(bench, start, tokens):
    request = start()
    for token in tokens:
        bench.feed(request, token)
    return request


@pytest.mark.parametrize("layer", LAYERS)
@settings(max_examples=40)
@given(data=st.data())
def test_steps_and_drafts_equal_one_token_decoding(bench, layer, data):
    start, stream = data.draw(streams(bench))
    wrong = st.sampled_from([-1, bench.eos, *bench.ids("no", "\n", "><"), *stream])
    request, done = start(), 0
    while done < len(stream):
        accepted = stream[done : done + data.draw(st.integers(0, 6))]
        draft = accepted + data.draw(st.lists(wrong, max_size=3))
        rows, count = one_at_a_time(bench, replayed(bench, start, stream[:done]), draft)
        before = boundary(request)
        assert np.array_equal(bench.rows(request, draft, layer), rows)
        assert bench.manager.validate_tokens(request, draft) == draft[:count]
        assert boundary(request) == before

        step = stream[done : done + len(accepted) + 1]
        bench.feed(request, *step, layer=layer)
        done += len(step)
        expected = replayed(bench, start, stream[:done])
        assert boundary(request)[1] == boundary(expected)[1]
        assert bool(boundary(request)[0]) == bool(boundary(expected)[0])
        assert bench.status(request) is bench.status(expected)
    assert bench.text(request) == bench.text(replayed(bench, start, stream))


@settings(max_examples=100)
@given(
    pieces=st.lists(
        st.sampled_from(["<", "/", "</", "think", "th", "ink", ">", "><", "a", "b", "ab"]), max_size=12
    ),
    end=st.sampled_from(["</think>", "aab", "abab", "><<"]),
    more=st.lists(st.sampled_from(["<", "a", "ab"]), max_size=2),
)
def test_a_text_marker_ends_the_reasoning_where_a_search_first_finds_it(plain, pieces, end, more):
    tokens = plain.ids(*pieces, *more, *end)
    request = plain.start(reasoners.markers(end=end, as_text=True), "<think>\n", None, thinking_budget=99)
    assert plain.feed(request, *tokens)
    count = next(size for size in range(len(tokens) + 1) if end in plain.tokenizer.decode(tokens[:size]))
    assert boundary(request) == (True, len(request.prompt_token_ids) + count - 1)
    assert plain.text(request) == plain.tokenizer.decode(tokens).partition(end)[::2]


@settings(max_examples=30)
@given(data=st.data())
def test_each_path_of_a_tree_equals_one_token_decoding(bench, data):
    start, stream = data.draw(streams(bench))
    done = data.draw(st.integers(0, len(stream) - 1))
    tokens = stream[done : done + 10]
    parents = list(range(-1, len(tokens) - 1))
    for _ in range(5):
        parents.append(data.draw(st.integers(-1, len(tokens) - 1)))
        tokens.append(data.draw(st.sampled_from(stream)))
    rows = bench.rows(replayed(bench, start, stream[:done]), DraftTree(tokens, parents))
    paths = {-1: []}
    for node, parent in enumerate(parents):
        paths[node] = [*paths[parent], tokens[node]]
        expected, _ = one_at_a_time(bench, replayed(bench, start, stream[:done]), paths[node])
        assert np.array_equal(rows[node + 1], expected[-1])
