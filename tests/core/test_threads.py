from concurrent.futures import ThreadPoolExecutor
from random import Random

from structured_output.language.freezing import freeze
from tests.core.properties import rows_along, walk
from tests.core.random_rules import random_root
from tests.core.vocabularies import large_vocabulary


def test_threads_that_share_a_core_get_the_rows_that_each_gets_alone():
    rng = Random(0)
    vocabulary = large_vocabulary(rng)
    grammars = [freeze(random_root(rng)) for _ in range(8)]
    shared = vocabulary.core(max_bytes=100_000)

    def rows_on(core, seed):
        matcher, rows = vocabulary.matcher(grammars[seed % len(grammars)], core), []
        for allowed in walk(Random(seed), vocabulary, matcher, 10):
            rows.append((rows_along(matcher.copy(), allowed[:2]), matcher.row_within(3)))
            core.trim()
        return rows

    alone = [rows_on(vocabulary.core(), seed) for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda seed: rows_on(shared, seed), range(16))) == alone
