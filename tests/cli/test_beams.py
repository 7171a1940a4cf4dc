import re

import pytest

from structured_output.cli import main


@pytest.fixture
def generate(capsys):

    def generate(*arguments):
        status = main(["generate", "--model", "distilbert/distilgpt2", *arguments])
        return status, *capsys.readouterr()

    return generate


def test_the_best_beam_goes_to_stdout_and_all_to_stderr(generate):
    status, out, err = generate("--beams", "3", "--regex", r" \d{4}", "The war ended in")
    beams = re.findall(r"beam \d \(stop, score (\S+)\): '( \d{4})'", err)
    scores = [float(score) for score, _ in beams]
    assert status == 0 and len(beams) == 3 and out == f"{beams[0][1]}\n"
    assert scores == sorted(scores, reverse=True)


def test_a_truncated_search_exits_with_1(generate):
    status, _, err = generate("--beams", "2", "--max-tokens", "3", "--regex", "(a b ){20}", "Go")
    assert status == 1 and "truncated at 3 tokens" in err


def test_a_search_can_finish_within_its_budget(generate):
    flags = ["--max-tokens", "6", "--finish-within-budget", "--regex", r"[a-z ]+\.!"]
    status, out, _ = generate("--beams", "2", *flags, "Once upon a")
    assert status == 0 and re.fullmatch(r"[a-z ]+\.!\n", out)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--beams", "0"], "beam width"),
        (["--beams", "2", "--top-k", "5"], "does not sample"),
        (["--length-penalty", "1"], "needs --beams"),
    ],
)
def test_wrong_flags(generate, flags, message):
    status, out, err = generate(*flags, "--regex", "a", "Go")
    assert (status, out) == (2, "") and message in err
