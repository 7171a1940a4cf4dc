import pytest

from tests.core import properties
from tests.core.seeds import for_seeds

CASES = {
    properties.rows_equal_the_reference: 40,
    properties.large_rows_equal_accept: 25,
    properties.mirror_rows_equal_accept: 25,
    properties.whole_tokens_equal_the_reference: 40,
    properties.eviction_changes_nothing: 30,
    properties.budget_rows_equal_a_brute_force: 100,
    properties.a_budget_that_fits_keeps_fitting: 100,
    properties.work_limits_spoil_nothing: 100,
    properties.damaged_words_are_refused_or_harmless: 40,
}


@pytest.mark.parametrize("check", properties.PROPERTIES, ids=lambda check: check.__name__)
def test_on_random_rules(check):
    for_seeds(CASES[check], check)
