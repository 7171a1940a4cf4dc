r"""Turns conditions on a terminal's neighbours into ordinary rules.

A name does not end before a letter, a comment runs to the end of its line, and `/and\b/` looks at what
follows it. Rules cannot say any of that. But all that matters between two terminals is a little state, the
border, and a grammar has few of those. So each rule is split by the border at its start and at its end:

    start: value "in"           start:    value " "+ "in" | not_name " "* "in"
    value: NAME | "(" ")"   ->  value:    NAME | "(" " "* ")"
    %ignore " "                 not_name: "(" " "* ")"

`border.py` has the state, `terminal.py` says how one terminal changes it, and `splitting.py` does the rest.
"""
