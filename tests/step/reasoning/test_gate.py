"""What happens at and around the boundary."""

import gc

import pytest

import reasoners
from structured_output import Constraint, DraftTree, Request, Status
from structured_output._core import Course
from tests.harness import ids_in
from tests.step.reasoning.bench import ANSWER, JSON, LAYERS, SCHEMA, TwoMethods, boundary, is_free

THINK = reasoners.markers()
OPEN = "Is it so?\n<think>"
each_layer = pytest.mark.parametrize("layer", LAYERS)


class TestDrafts:
    @each_layer
    def test_rows_after_the_marker_are_constrained_even_if_the_drafts_are_not_valid(self, bench, layer):
        request = bench.start(THINK, OPEN)
        thought = bench.ids("so", "</think>")
        draft = thought + bench.ids('{"', "no", -1)
        rows = bench.rows(request, draft, layer)
        assert list(map(bench.is_thinking, rows)) == [True] * len(thought) + [False] * 4
        assert [ids_in(row) for row in rows[-3:]] == [bench.oracle('{"')] * 3
        assert bench.manager.validate_tokens(request, draft) == draft[:-2]
        assert boundary(request) == (None, None)
        assert bench.is_free(request)

    @pytest.mark.parametrize("bad", [-1, 10**6])
    def test_a_marker_after_a_bad_draft_is_not_reached(self, special, bad):
        request = special.start(THINK, OPEN)
        draft = special.ids("so", bad, "</think>")
        assert is_free(special.rows(request, draft))
        assert special.manager.validate_tokens(request, draft) == draft[:1]

    def test_each_branch_of_a_tree_has_its_own_boundary(self, special):
        request = special.start(THINK, OPEN)
        tokens = special.ids("</think>", "so", '{"', '{"', "</think>", "no", '{"', "ok")
        tree = DraftTree(tokens, [-1, -1, 0, 1, 1, 4, 4, 2])
        rows = special.rows(request, tree)
        assert [row for row in range(9) if is_free(rows[row])] == [0, 2, 4]
        assert ids_in(rows[3]) == ids_in(rows[7]) == special.oracle('{"')
        assert ids_in(rows[8]) == special.oracle('{"', "ok")
        assert ids_in(rows[1]) == ids_in(rows[5]) == ids_in(rows[6]) > special.oracle()
        assert special.manager.validate_tree(request, tree) == [0, 1, 2, 3, 4, 6, 7]


class TestTextMarkers:
    @each_layer
    @pytest.mark.parametrize(
        "pieces", [list("</think>"), [".</", "think", ">"], [" </", "th", "ink", ">"], ["<", "</", "think>"]]
    )
    def test_any_split_matches(self, plain, layer, pieces):
        request = plain.start(THINK, OPEN)
        for token in plain.ids(*pieces):
            assert plain.is_thinking(plain.rows(request)[0])
            assert plain.feed(request, token, layer=layer)
        assert boundary(request) == (True, len(request.all_token_ids) - 1)

    @each_layer
    def test_bytes_past_the_marker_go_to_the_grammar(self, plain, layer):
        tag = Constraint(regex="<[a-z]>")
        request = plain.start(THINK, OPEN, tag)
        assert plain.feed(request, "so", "</", "think", plain.id("><"), layer=layer)
        assert plain.allowed(request) == plain.oracle("<", constraint=tag)
        assert plain.feed(request, "b>", plain.eos, layer=layer)
        assert plain.text(request) == ("so", "<b>")

    @pytest.mark.parametrize(
        ("name", "begun"),
        [("olmo3", "<think>ok</think"), ("granite", "Here is my thought process: Here is my response")],
    )
    @pytest.mark.parametrize("constraint", [JSON, Constraint(regex="[<:/].*")])
    def test_a_token_that_runs_past_the_marker_is_allowed_only_if_it_can_go_on(
        self, plain, name, begun, constraint
    ):
        request = plain.start(name, "So?", constraint)
        assert plain.feed(request, begun)
        allowed, texts = plain.allowed(request), plain.tokenizer.convert_ids_to_tokens(range(plain.eos))
        run_on = [token for token, text in enumerate(texts) if text[0] == (">" if name == "olmo3" else ":")]
        for token in run_on:
            assert plain.feed(plain.manager.fork(request, "twin"), token) == (token in allowed)
        assert 0 < len(allowed.intersection(run_on)) < len(run_on)

    @each_layer
    def test_the_request_fails_if_the_grammar_refuses_them(self, plain, layer):
        request = plain.start(THINK, OPEN)
        assert not plain.feed(request, "</", "think", plain.id("><"), layer=layer)
        assert "the grammar refuses" in str(request.error)

    @each_layer
    @pytest.mark.parametrize("answer", [["Here"], ["Here", " is", " one"]])
    def test_an_answer_may_begin_like_the_start_marker(self, plain, layer, answer):
        request = plain.start("granite", "So?", Constraint(choice=["Here", "Here is one"]))
        for token in plain.ids(*answer, plain.eos):
            assert token in plain.allowed(request)
            assert plain.feed(request, token, layer=layer)
        assert plain.status(request) is Status.FINISHED
        assert plain.text(request) == ("", "".join(answer))

    def test_a_marker_that_is_a_token_does_not_match_as_text(self, ordinary):
        request = ordinary.start(THINK, OPEN)
        assert ordinary.feed(request, "</", "think", ">")
        assert ordinary.is_free(request)

    def test_a_block_may_open_and_close_in_one_token(self, plain):
        request = plain.start(reasoners.markers("(", ")", as_text=True), "So?")
        assert plain.feed(request, plain.id("()"))
        assert boundary(request)[0]

    def test_a_word_inside_another_marker_is_matched_as_text(self, plain):
        request = plain.start(reasoners.markers("Note", "End Note"), "So?")
        assert plain.feed(request, "Note", " so ", "End", " Note", '{"')
        assert plain.allowed(request) == plain.oracle('{"')

    @pytest.mark.parametrize("before", ["", "`", "``"])
    def test_every_token_that_completes_an_implicit_end_is_banned(self, plain, before):
        request = plain.start(reasoners.markers(implicit_end=["```", "=>"], as_text=True), OPEN + before)
        texts = plain.tokenizer.convert_ids_to_tokens(range(len(plain.tokenizer)))
        enders = {token for token, text in enumerate(texts) if "```" in before + text or "=>" in text}
        assert set(range(len(texts))) - plain.allowed(request) == enders

    def test_a_stop_token_is_never_offered_as_part_of_a_marker(self, plain):
        stops = plain.ids("<", "</")
        assert not plain.allowed(plain.start(THINK, "So?", stop_token_ids=stops)) & set(stops)
        request = plain.start(THINK, OPEN, stop_token_ids=stops[1:], thinking_budget=0)
        assert plain.allowed(request) == {stops[0]}


class TestBlankLines:
    @each_layer
    @pytest.mark.parametrize("cap", [0, 1, 3])
    def test_they_are_allowed_up_to_the_cap(self, special, layer, cap):
        constraint = Constraint(json=SCHEMA, max_whitespace=cap)
        request = special.start(THINK, OPEN, constraint)
        assert special.feed(request, "</think>", layer=layer)
        for left in range(cap, 0, -1):
            assert (special.id("\n\n") in special.allowed(request)) == (left > 1)
            assert special.feed(request, "\n", layer=layer)
        assert special.allowed(request) == special.oracle(constraint=constraint)

    def test_those_in_the_token_of_the_marker_count(self, plain):
        request = plain.start(reasoners.markers(end="so\n"), OPEN, Constraint(json=SCHEMA, max_whitespace=2))
        assert plain.feed(request, "so", plain.id("\n\n"), "\n")
        assert plain.id("\n") not in plain.allowed(request)

    def test_they_are_not_part_of_the_answer(self, special):
        request = special.start(THINK, OPEN, Constraint(choice=["yes", "no"]))
        assert special.feed(request, "</think>", "\n\n", special.id(" yes"), special.eos)
        assert special.text(request) == ("", "yes")

    def test_a_row_allows_what_validate_accepts(self, special):
        request = special.start(THINK, OPEN, Constraint(regex="[a-c]+| z"))
        assert special.feed(request, "</think>", "\n")
        validate = special.manager.validate_tokens
        sample = {*range(0, special.manager.vocab_size, 23), *range(400), *special.allowed(request)}
        assert {token for token in sample if validate(request, [token])} == special.allowed(request)

    def test_a_rollback_returns_to_them(self, special):
        request = special.start(THINK, OPEN)
        assert special.feed(request, "</think>")
        before = special.allowed(request)
        grammar = request.structured_output_request.grammar
        assert grammar.accept_tokens("r", special.ids("\n", ' {"', "ok"))
        grammar.rollback(3)
        assert special.allowed(request) == before

    def test_finished_requests_leave_no_states_behind(self, special):
        def gaps_after(requests):
            for _ in range(requests):
                special.rows(special.start(THINK, OPEN), special.ids("</think>", "\n", "\n"))
            gc.collect()
            return sum(type(each) is Course for each in gc.get_objects())

        assert gaps_after(1) == gaps_after(20)


class TestAllowedTokenIds:
    def test_they_hold_after_the_marker(self, special):
        allowed = special.ids("yes", "\n", special.eos)
        request = special.start(THINK, OPEN, Constraint(choice=["yes"]), allowed_token_ids=allowed)
        assert special.is_free(request)
        assert special.feed(request, "so", "</think>")
        assert special.allowed(request) == set(special.ids("yes", "\n"))

    def test_part_of_a_start_marker_is_no_way_around_them(self, plain):
        request = plain.start(THINK, "So?", None, allowed_token_ids=plain.ids("yes"))
        assert plain.feed(request, "<")
        assert plain.id("yes") not in plain.allowed(request)
        assert plain.feed(request, "think>so</think>")
        assert plain.allowed(request) == {plain.id("yes")}


class TestBudget:
    def test_it_fires_inside_a_draft_window(self, special):
        request = special.start(THINK, OPEN, thinking_budget=3)
        assert special.feed(request, " a")
        end = special.id("</think>")
        overrun = special.ids(" b", " c", " d", " e")
        rows = special.rows(request, overrun)
        assert is_free(rows[:2])
        assert [ids_in(row) for row in rows[2:]] == [{end}] * 3
        assert special.manager.validate_tokens(request, overrun) == overrun[:2]
        assert ids_in(special.rows(request, special.ids(" b", " c", end, '{"'))[-1]) == special.oracle('{"')

    @each_layer
    def test_it_needs_no_grammar_and_never_fires_in_the_answer(self, bench, layer):
        request = bench.start(THINK, OPEN, None, thinking_budget=2)
        assert bench.feed(request, " a", " b", layer=layer)
        assert bench.take_forced(request, layer) == "</think>"
        answer = bench.ids("One <think> two three four five")
        assert is_free(bench.rows(request, answer, layer))
        assert bench.feed(request, *answer, bench.eos, layer=layer)
        assert bench.status(request) is Status.FINISHED
        assert bench.text(request) == ("a b", "One <think> two three four five")

    @pytest.mark.parametrize("prompt", ["So?", OPEN + "</think>"])
    def test_it_does_not_fire_without_reasoning(self, bench, prompt):
        request = bench.start(THINK, prompt, None, thinking_budget=0)
        assert is_free(bench.rows(request, bench.ids("One two three")))

    @pytest.mark.parametrize(
        ("name", "begun", "rest"), [("olmo3", ".</", "think>"), ("granite", "Here's my", " response:")]
    )
    def test_it_finishes_a_text_marker_that_is_begun(self, plain, name, begun, rest):
        request = plain.start(name, "So?", thinking_budget=len(plain.ids(begun)))
        request.structured_output_request.reasoning_ended = False
        assert plain.feed(request, begun)
        assert plain.take_forced(request) == rest

    def test_ignoring_it_fails_the_request(self, special):
        request = special.start(THINK, OPEN, thinking_budget=1)
        assert not special.feed(request, " a", " b")
        assert "not allowed" in str(request.error)

    @pytest.mark.parametrize("reasoner", [None, TwoMethods])
    def test_it_needs_a_marker_to_force(self, plain, reasoner):
        request = plain.start(reasoner, OPEN, thinking_budget=1)
        assert plain.manager.masks([request]).failed == ["r"]
        assert "thinking_budget needs" in str(request.error)

    def test_finish_within_budget_ends_the_reasoning_in_time(self, bench):
        request = bench.start(THINK, OPEN, max_tokens=40, finish_within_budget=True)
        while bench.status(request) is Status.READY:
            assert bench.feed(
                request, bench.id(" a") if bench.is_free(request) else max(bench.allowed(request))
            )
        assert bench.status(request) is Status.FINISHED
        assert len(request.output_token_ids) <= 40 and request.steered


@each_layer
class TestStopWhileReasoning:
    @pytest.mark.parametrize("reasoner", [THINK, TwoMethods])
    def test_a_constrained_request_fails(self, special, layer, reasoner):
        request = special.start(reasoner, OPEN)
        assert ids_in(special.rows(request, [special.eos])[1]) == {special.eos}
        assert special.status(request) is Status.READY
        assert not special.feed(request, "so", special.eos, layer=layer)
        assert special.status(request) is Status.FAILED
        assert "no answer was produced" in str(request.error)
        assert special.allowed(request) == {special.eos}
        assert special.text(request) == ("so", "")

    def test_a_request_with_only_a_budget_finishes(self, special, layer):
        request = special.start(THINK, OPEN, None, thinking_budget=9)
        assert special.feed(request, "so", special.eos, layer=layer)
        assert special.status(request) is Status.FINISHED
        assert special.feed(request, special.eos, layer=layer)
        assert special.text(request) == ("so", "")


class TestOptions:
    def test_constrain_reasoning_applies_the_grammar_from_the_first_token(self, bench):
        whole = Constraint(grammar='root ::= "<think>" [a-z]+ "</think>" [0-9]+')
        request = bench.start(THINK, "So?", whole, constrain_reasoning=True)
        assert bench.allowed(request) == bench.oracle(constraint=whole)
        assert bench.feed(request, "<think>", "so")
        assert bench.allowed(request) == bench.oracle("<think>", "so", constraint=whole)
        assert bench.feed(request, "</think>", "42", bench.eos)
        assert bench.text(request) == ("so", "42")

    def test_constrain_reasoning_with_no_end_marker_is_all_answer(self, special):
        request = special.start(THINK, OPEN, constrain_reasoning=True)
        assert special.feed(request, ANSWER, special.eos)
        assert special.text(request) == ("", ANSWER)

    @pytest.mark.parametrize("before", ["So?", OPEN, OPEN + "so</think>"])
    def test_answer_prefix_length_resumes_the_grammar(self, special, before):
        request = Request("r", special.ids(before, '{"ok'), JSON, answer_prefix_length=2)
        special.manager.reasoner_cls = THINK
        special.manager.grammar_init(request)
        assert special.allowed(request) == special.oracle('{"ok')
        assert special.feed(request, '": true}', special.eos)
        assert special.text(request) == ("", ANSWER)


class TestCallersAssignments:
    @each_layer
    @pytest.mark.parametrize("prompt", ["So?", OPEN + "</think>"])
    def test_reasoning_ended_false_means_thinking(self, special, layer, prompt):
        request = special.start(THINK, prompt)
        request.structured_output_request.reasoning_ended = False
        assert special.is_free(request, layer)
        assert special.feed(request, "so", "</think>", ANSWER, layer=layer)
        assert special.text(request) == ("so", ANSWER)

    @pytest.mark.parametrize("thought", ["", "so"])
    def test_reasoning_ended_true_starts_the_grammar(self, special, thought):
        request = special.start(THINK, OPEN)
        if thought:
            assert special.feed(request, thought)
        request.structured_output_request.reasoning_ended = True
        assert special.phase(request) == "answer"
        assert special.feed(request, ANSWER)
        assert special.text(request) == (thought, ANSWER)

    def test_the_reasoner_is_read_at_call_time(self, special):
        request = special.start(None, OPEN)
        assert special.phase(request) == "answer"
        special.manager.reasoner_cls = THINK
        assert special.phase(request) == "thinking"
        request.structured_output_request.reasoner = TwoMethods(special.tokenizer)
        assert special.feed(request, "</think>", "###", layer="lower")
        assert special.phase(request) == "answer"

    @each_layer
    @pytest.mark.parametrize("assigned", ["reasoner_cls", "reasoner"])
    def test_a_reasoner_that_is_replaced_at_any_step_keeps_the_position(self, plain, layer, assigned):
        def run(replace):
            request, rows = plain.start(THINK, "So?", thinking_budget=2), []
            for token in plain.ids("<think> a b</think>", "\n", ANSWER):
                assert plain.feed(request, token, layer=layer)
                if replace and assigned == "reasoner_cls":
                    plain.manager.reasoner_cls = reasoners.markers()
                elif replace:
                    request.structured_output_request.reasoner = THINK(tokenizer=plain.tokenizer)
                rows.append(plain.rows(request).tobytes())
            return rows, boundary(request), plain.text(request)

        assert run(replace=True) == run(replace=False)

    def test_trimming_drops_the_reasoning_and_its_marker(self, special):
        request = special.start(THINK, OPEN)
        manager, step = special.manager, special.ids("so", "</think>", "\n", '{"')
        assert not manager.should_advance(request)
        assert manager.trim_reasoning_for_advance(request, step) == step
        request.append_output_token_ids(step)
        assert manager.should_advance(request) and manager.should_advance(request)
        assert boundary(request) == (True, len(request.prompt_token_ids) + 1)
        assert manager.trim_reasoning_for_advance(request, step) == step[2:]


def test_a_fork_inside_a_marker_goes_its_own_way(plain):
    request = plain.start(THINK, OPEN, thinking_budget=5)
    assert plain.feed(request, "so", "</", "think")
    twin = plain.manager.fork(request, "twin")
    assert plain.feed(twin, ">", ANSWER)
    assert plain.is_thinking(plain.rows(request)[0]) and boundary(request) == (False, None)
    assert plain.feed(request, " a", " b")
    assert plain.allowed(request) == {plain.id("</")}
    assert plain.allowed(twin) == plain.oracle(ANSWER)
    assert plain.text(twin) == ("so", ANSWER)


def test_nothing_is_forced_while_reasoning(special):
    request = special.start(THINK, OPEN, Constraint(choice=["exactly this"], max_whitespace=0))
    assert special.manager.forced_tokens(request) == []
    assert special.feed(request, "</think>")
    assert special.manager.forced_tokens(request) == special.ids("exactly this")


@pytest.mark.parametrize(
    ("prompt", "output", "expected"),
    [
        ("So?", "<think>\nso\n</think>\n\nYes. ", ("so", "Yes. ")),
        ("So?", "Yes.</think>", ("", "Yes.</think>")),
        ("So?", "<", ("", "<")),
        (OPEN, "not done", ("not done", "")),
        (OPEN, "é</think>é</think>", ("é", "é</think>")),
        (OPEN + "</think>", "Yes.", ("", "Yes.")),
    ],
)
def test_text_of_a_request_with_no_constraint(bench, prompt, output, expected):
    request = bench.start(THINK, prompt, None)
    assert bench.feed(request, output, bench.eos)
    assert bench.text(request) == expected
