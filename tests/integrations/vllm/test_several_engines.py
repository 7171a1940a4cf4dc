"""`vllm serve --data-parallel-size 2` on 127.0.0.1."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.importorskip("vllm")

import openai

from tests.integrations.vllm.serve import DISTINCT, NUMBER, PAIR, content, total, vllm_serve, wanting

RANKS = ["0", "1"]


@pytest.fixture(scope="module")
def server(thinker, tmp_path_factory):
    # tests/conftest.py has turned the usage reports off, and named the address that vLLM would look for.
    assert (os.environ["VLLM_NO_USAGE_STATS"], os.environ["VLLM_HOST_IP"]) == ("1", "127.0.0.1")
    with vllm_serve(
        thinker,
        tmp_path_factory.mktemp("engines") / "log",
        *("--data-parallel-size", "2", "--data-parallel-backend", "mp"),
        *("--data-parallel-address", "127.0.0.1", "--api-server-count", "1"),
        environment={"GLOO_SOCKET_IFNAME": "lo"},
        ready="Application startup complete",
    ) as started:
        yield started


def ask(server, answer, schema, rank=None):
    headers = {} if rank is None else {"X-data-parallel-rank": rank}
    return content(
        server.client.chat.completions.create(**wanting(answer, "", schema), extra_headers=headers)
    )


def counts(server):
    return {
        (rank, outcome): total(server, "structured_output_requests_total", engine=rank, outcome=outcome)
        for rank in RANKS
        for outcome in ("finished", "failed")
    }


@pytest.mark.parametrize("rank", RANKS)
def test_each_engine_masks_has_the_options_and_counts_its_own(server, rank):
    expected = counts(server)
    assert ask(server, '{"a":5 or so', PAIR, rank) == {"a": 5}
    assert ask(server, "123456", NUMBER, rank) == 123
    with pytest.raises(openai.BadRequestError, match="uniqueItems"):
        ask(server, "[1,1]", DISTINCT, rank)
    expected[rank, "finished"] += 2
    expected[rank, "failed"] += 1
    assert counts(server) == expected


def test_requests_that_vllm_spreads_each_get_their_own_answer(server):
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda number: ask(server, f'{{"a":{number} or so', PAIR), range(16))
    assert list(answers) == [{"a": number} for number in range(16)]
