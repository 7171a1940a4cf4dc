"""Small random Lark grammars, over so few characters that their terminals often run into each other."""

from itertools import product

TEXTS = ["".join(letters) for size in range(6) for letters in product("ab( ", repeat=size)]
PLAIN = [
    '"a"',
    '"ab"',
    '"B"i',
    '"("',
    '"a".."b"',
    "/[ab]+/",
    "/a+b?/",
    "/[a( ]+/",
    r"/\([ab(]*?\(/",
    "/[ab]{1,3}/",
]
# On a shorter match, `lark` hides the rest of the text from a look-ahead. These have only one length.
FIXED_LOOKS = [r"/a\b/", r"/\bb/", "/a(?=b)/", r"/b(?! ?\()/", "/(?<!a)b/", "/^a/", "/b$/", "/(?=.*b)a/"]
OTHER_LOOKS = [r"/[ab]+\b/", r"/(?!ab\b)[ab]+/", "/((?!ba)[ab ])+/", r"/\B[a(]+/", r"/[a( ]+?(?=\()/"]
LONG_LOOKS = ["/(?<!ab)a/", r"/(?<=a[ (])b/", r"/[ab]+(?<!ba)/", r"/b(?<!\bab)/", r"/(?:[a(](?<!a\(a))+/"]
REFERENCES = [r"/([ab])\(*\1/", r"/([a(])[ab(]*?\1/", r"/(?P<n>a|ab)(?P=n)/", r"/([ab])(?!\1)/"]
IGNORED = ["", '%ignore " "', "%ignore / +/", '%ignore " "\n%ignore /\\([b( ]*/', '%ignore "("']
RECURSIONS = ["x {0}", "{0} x", "x {0} x", "x x", '"(" x {0}', "{0}"]


def random_grammar(rng, atoms):
    """Its rule `x` is left-recursive, right-recursive, ambiguous, nested or none of these."""
    atoms = [*rng.sample(atoms, 4), "x", "x", "Y"]
    recursion = rng.choice(RECURSIONS).format(_expression(rng, atoms, 1))
    first = rng.choice([*atoms[:4], '"b"', ""])
    lines = f"start: {_expression(rng, atoms, 2)}", f"x: {first} | {recursion}", 'Y: "a" "b"*'
    return "\n".join([*lines, rng.choice(IGNORED)])


def _expression(rng, atoms, depth):
    if depth == 0:
        return rng.choice(atoms)
    left, right = _expression(rng, atoms, depth - 1), _expression(rng, atoms, rng.randrange(depth))
    count = rng.choice(["*", "+", "?", "~2", "~1..2", "~0..4", "~3"])
    return rng.choice([f"{left} {right}", f"({left} | {right})", f"({left}){count}", f"[{left}] {right}"])
