"""What plain Lark should mean, from `lark`'s own rules and Python's `re`, with none of the library's code."""

import re
from collections import defaultdict

import lark


class Oracle:
    def __init__(self, grammar):
        """Raises lark.GrammarError, as for two alternatives that are alike."""
        # Only this lexer tries each length of a terminal.
        self._lark = lark.Lark(
            grammar, lexer="dynamic_complete", ambiguity="forest", maybe_placeholders=False
        )
        self._patterns = {terminal.name: terminal.pattern.to_regexp() for terminal in self._lark.terminals}
        self._ignored = [re.compile(self._patterns[name]) for name in self._lark.ignore_tokens]
        self._ignores_spaces = any(pattern.fullmatch(" ") for pattern in self._ignored)

    def lark_parses(self, text):
        try:
            self._lark.parse(text)
        except lark.UnexpectedInput:
            return False
        except RuntimeError as error:
            if "multiple start symbol items" not in str(error):  # `lark` trips on finding two parses.
                raise
        return True

    def fits(self, text, *, keeps_words=True):
        """With `keeps_words` and ignored spaces, a terminal takes each letter or digit that it can."""
        places = range(len(text) + 1)
        ends = defaultdict(set)  # For a symbol and a place, where it can end if it starts there.
        for name, pattern in self._patterns.items():
            for begin in places:
                found = _match_ends(pattern, text, begin)
                if keeps_words and self._ignores_spaces:
                    found = {end for end in found if not (end + 1 in found and text[end].isalnum())}
                ends[name, begin] = found
            for begin in places:
                ends[name, begin] = set().union(*(ends[name, at] for at in self._skips(text, begin)))
        size = None
        while size != (size := sum(map(len, ends.values()))):
            for rule in self._lark.rules:
                for begin in places:
                    reached = {begin}
                    for symbol in rule.expansion:
                        reached = {end for at in reached for end in ends[symbol.name, at]}
                    ends[rule.origin.name, begin] |= reached
        return any(len(text) in self._skips(text, end) for end in ends["start", 0])

    def _skips(self, text, begin):
        """The places to which ignored text leads from `begin`."""
        places = [begin]
        for at in places:
            places += {found.end() for each in self._ignored if (found := each.match(text, at))} - {*places}
        return places


def _match_ends(pattern, text, begin):
    """Where a match from `begin` can end. Its assertions see the whole text."""
    if "*?" in pattern or "+?" in pattern:
        return {found.end()} if (found := re.compile(pattern).match(text, begin)) else set()
    return {
        len(text) - left
        for left in range(len(text) - begin + 1)
        if re.compile(rf"(?:{pattern})(?=(?s:.{{{left}}})\Z)").match(text, begin)
    }
