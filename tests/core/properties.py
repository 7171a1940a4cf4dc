"""What holds for any rules and vocabulary. The tests try each on a few seeds, and the fuzzer on many."""

from array import array
from itertools import takewhile

from structured_output import _core
from structured_output.language.freezing import freeze
from tests.core.random_rules import (
    random_distinct_object,
    random_long_intersection,
    random_mirror,
    random_root,
    random_root_with_tokens,
    settled,
)
from tests.core.reference import Reference
from tests.core.vocabularies import (
    BYTES,
    LETTERS,
    MAX_WORK,
    Vocabulary,
    ids_in,
    large_vocabulary,
    small_vocabulary,
)


def walk(rng, vocabulary, matcher, steps):
    """Yields the allowed tokens at each place on a random way, and then takes one of them."""
    for _ in range(steps):
        allowed = ids_in(matcher.row())
        yield allowed
        texts = [token for token in allowed if token != vocabulary.stop]
        if not texts:
            return
        assert matcher.accept([rng.choice(texts)]) == 1


def rows_along(matcher, draft):
    """The present row, and the one after each token up to the first that is refused."""
    depth, rows = matcher.depth, [matcher.row()]
    rows += [matcher.row() for _ in takewhile(lambda token: matcher.accept([token]), draft)]
    matcher.rollback(matcher.depth - depth)
    return rows


def accepted(vocabulary, matcher):
    return [token for token in range(32 * vocabulary.words) if matcher.count_allowed([token])]


def rows_equal_the_reference(rng):
    root, vocabulary = random_root(rng), small_vocabulary(rng)
    grammar, reference = freeze(root), Reference(root)
    matcher, recogniser = vocabulary.matcher(grammar), _core.Recogniser(grammar, MAX_WORK)
    for allowed in walk(rng, vocabulary, matcher, rng.choice([6, 12, 30])):
        text = vocabulary.spelled(matcher.tokens(0))
        is_text = reference.is_text(text)
        wanted = [at for at, more in enumerate(vocabulary.texts) if more and reference.is_prefix(text + more)]
        assert allowed == wanted + [vocabulary.stop] * is_text
        assert accepted(vocabulary, matcher) == allowed
        position = recogniser.after(_core.START, text)
        assert matcher.is_complete() == recogniser.is_complete(position) == is_text
        assert is_text or recogniser.next_bytes(position)


def large_rows_equal_accept(rng):
    """Several grammars share the core, and so its scans."""
    vocabulary = large_vocabulary(rng)
    core = vocabulary.core()
    for _ in range(2):
        matcher = vocabulary.matcher(freeze(random_root(rng)), core)
        for allowed in walk(rng, vocabulary, matcher, rng.choice([4, 25])):
            if matcher.depth < 2 or rng.random() < 0.15:
                assert allowed == accepted(vocabulary, matcher)


def mirror_rows_equal_accept(rng):
    """These rows come from the sieve."""
    vocabulary = rng.choice([large_vocabulary, small_vocabulary, small_vocabulary])(rng)
    matcher = vocabulary.matcher(freeze(random_mirror(rng)), vocabulary.core(max_work=10 * MAX_WORK))
    for allowed in walk(rng, vocabulary, matcher, 4):
        assert allowed == accepted(vocabulary, matcher)
        if len(allowed) < 200:
            check_budget_rows(rng, matcher, allowed)


def whole_tokens_equal_the_reference(rng):
    texts = ["".join(rng.choices(LETTERS, k=rng.randint(1, 3))) for _ in range(12)] + sorted(set(LETTERS))
    vocabulary, root = Vocabulary(map(str.encode, texts)), random_root_with_tokens(rng, len(texts))
    matcher = vocabulary.matcher(freeze(root))
    for allowed in walk(rng, vocabulary, matcher, 8):
        column = Reference(root).start
        for token in matcher.tokens(0):
            column = column.after_token(token, texts[token])
        wanted = [token for token, text in enumerate(texts) if column.after_token(token, text)]
        assert allowed == accepted(vocabulary, matcher) == wanted + [vocabulary.stop] * column.is_complete
        check_budget_rows(rng, matcher, allowed)


def eviction_changes_nothing(rng):
    """One core keeps all that it finds out, and the other as little as it can."""
    vocabulary = large_vocabulary(rng) if rng.random() < 0.05 else small_vocabulary(rng)
    roomy, tiny = vocabulary.core(), vocabulary.core(max_bytes=rng.choice([0, 0, 5_000]))
    grammars = [freeze(random_root(rng)) for _ in range(2)]
    pairs = [[vocabulary.matcher(grammar, core) for core in (roomy, tiny)] for grammar in grammars]
    for _ in range(30):
        one, other = pair = rng.choice(pairs)
        roll = rng.random()
        if roll < 0.1:
            pairs.append([one.copy(), other.copy()])
        elif roll < 0.2:
            count = rng.randint(0, one.depth)
            for matcher in pair:
                matcher.rollback(count)
        elif roll < 0.25:
            other.release()
        else:
            depth = one.depth
            list(walk(rng, vocabulary, one, rng.choice([1, 1, 1, 12])))
            assert other.accept(one.tokens(depth)) == one.depth - depth
        tiny.trim()
        draft = rng.choices(ids_in(one.row()) or [0], k=2)
        assert rows_along(one, draft) == rows_along(other, draft)
        assert one.tokens_to_end() == other.tokens_to_end()
        left = one.tokens_to_end() + rng.randint(-1, 3)
        assert one.row_within(left) == other.row_within(left)


def needs_after(matcher, tokens):
    needs = {}
    for token in tokens:
        assert matcher.accept([token]) == 1
        needs[token] = 0 if matcher.has_ended else matcher.tokens_to_end()
        matcher.rollback(1)
    return needs


def budget_rows_equal_a_brute_force(rng):
    vocabulary = large_vocabulary(rng) if rng.random() < 0.02 else small_vocabulary(rng)
    matcher = vocabulary.matcher(freeze(random_root(rng)))
    for allowed in walk(rng, vocabulary, matcher, 8):
        check_budget_rows(rng, matcher, allowed)


def check_budget_rows(rng, matcher, allowed):
    assert (matcher.tokens_to_end() == 1) == matcher.is_complete()
    needs = needs_after(matcher, allowed)
    assert _core.ENDLESS not in needs.values()
    most = max(needs.values(), default=0)
    for left in {1, rng.randint(1, most + 1), max(most, 1), most + 1}:
        row = matcher.row_within(left)
        wanted = [token for token in allowed if needs[token] < left]
        found = allowed if row is None else ids_in(row)
        # If no token fits, the row may hold the next one of an ending that was found earlier.
        assert found == wanted or (not wanted and len(found) == 1 and found[0] in allowed)


def a_budget_that_fits_keeps_fitting(rng):
    """Whichever allowed tokens are taken, the output ends in time. Eviction and detours change nothing."""
    vocabulary = Vocabulary([*small_vocabulary(rng).texts, *BYTES.texts])
    makers = [
        random_root,
        random_root,
        random_root,
        random_mirror,
        random_long_intersection,
        lambda rng: settled(random_distinct_object(rng)),
        lambda rng: random_root_with_tokens(rng, 5),
    ]
    core = vocabulary.core(max_bytes=rng.choice([0, 1 << 30, 1 << 30]))
    start = vocabulary.matcher(freeze(rng.choice(makers)(rng)), core)
    for spare in (0, 0, 1, 3, rng.choice([10, 60])):
        matcher, left = start.copy(), start.tokens_to_end() + spare
        while not matcher.has_ended:
            row = matcher.row_within(left)
            allowed = ids_in(matcher.row() if row is None else row)
            assert allowed
            assert left > 0
            assert matcher.accept([rng.choice(allowed)]) == 1
            if rng.random() < 0.1:
                core.trim()
                matcher.rollback(1)
            else:
                left -= 1


def work_limits_spoil_nothing(rng):
    """A call may be cut short anywhere. The matcher then stays where it was, and later rows are right."""
    vocabulary, grammar = small_vocabulary(rng), freeze(random_root(rng))
    free = vocabulary.matcher(grammar)
    bound = vocabulary.matcher(grammar, vocabulary.core(max_work=rng.choice([500, 2_000, 8_000])))

    def with_retries(call, *arguments):
        """Each try keeps what it has found out, so the next gets further."""
        depth = bound.depth
        for _ in range(50):
            try:
                return call(*arguments)
            except _core.LimitError:
                assert bound.depth == depth
        return None

    for _ in walk(rng, vocabulary, free, 10):
        tokens = free.tokens(bound.depth)
        assert with_retries(bound.accept, tokens) in (None, len(tokens))
        if bound.depth == free.depth:
            assert with_retries(bound.row) in (None, free.row())
            assert with_retries(bound.tokens_to_end) in (None, free.tokens_to_end())


def damaged_words_are_refused_or_harmless(rng):
    """Words that pass the check may mean anything, but rows and tokens still agree on them."""
    root, vocabulary = random_root(rng), small_vocabulary(rng)
    frozen = freeze(root)
    data, parts = frozen.words, frozen.parts
    for _ in range(20):
        words = array("I", data)
        for at in rng.choices(range(len(words)), k=rng.randint(1, 3)):
            nearby = [max(words[at] - 1, 0), min(words[at] + 1, _core.ENDLESS), rng.choice(words)]
            words[at] = rng.choice([*nearby, *nearby, 0, 1, _core.LONGEST, _core.ENDLESS])
        try:
            grammar = _core.Grammar(words.tobytes(), parts)
        except ValueError as error:
            assert str(error).startswith("malformed frozen rules")
            continue
        core = vocabulary.core(max_bytes=0, max_work=300_000)
        matcher = vocabulary.matcher(grammar, core)
        try:
            for allowed in walk(rng, vocabulary, matcher, 6):
                assert allowed == accepted(vocabulary, matcher)
                matcher.row_within(matcher.tokens_to_end())
                core.trim()
        except _core.LimitError:
            continue


PROPERTIES = [
    rows_equal_the_reference,
    large_rows_equal_accept,
    mirror_rows_equal_accept,
    whole_tokens_equal_the_reference,
    eviction_changes_nothing,
    budget_rows_equal_a_brute_force,
    a_budget_that_fits_keeps_fitting,
    work_limits_spoil_nothing,
    damaged_words_are_refused_or_harmless,
]
