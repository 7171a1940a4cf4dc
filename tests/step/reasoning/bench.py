"""A manager with short ways to make requests, feed them and read their rows."""

import reasoners
from structured_output import Constraint, Request, Status, StructuredOutputManager
from tests.harness import ids_in

SCHEMA = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}},
    "required": ["ok"],
    "additionalProperties": False,
}
JSON = Constraint(json=SCHEMA)
ANSWER = '{"ok": true}'
LAYERS = ("advance", "lower")


class Bench:
    def __init__(self, tokenizer, **options):
        self.tokenizer, self.eos = tokenizer, tokenizer.eos_token_id
        self.manager = StructuredOutputManager(tokenizer, synchronous=True, **options)

    def ids(self, *parts):
        """Each text is encoded apart from the others, so a test chooses where tokens split."""
        encode = self.tokenizer.encode
        return [
            token
            for part in parts
            for token in (encode(part, add_special_tokens=False) if isinstance(part, str) else [part])
        ]

    def id(self, text):
        (token,) = self.ids(text)
        return token

    def start(self, reasoner, prompt, constraint=JSON, **options):
        """`reasoner` is a name, a `reasoner_cls` or None. It serves the manager until the next start."""
        self.manager.reasoner_cls = reasoners.get(reasoner) if isinstance(reasoner, str) else reasoner
        request = Request("r", self.ids(prompt), constraint, **options)
        self.manager.grammar_init(request)
        return request

    def feed(self, request, *parts, layer="advance"):
        """One step. False if it failed the request or the grammar refused it."""
        tokens = self.ids(*parts)
        request.append_output_token_ids(tokens)
        if layer == "advance":
            return self.manager.advance(request)
        if self.manager.should_advance(request):
            answer = self.manager.trim_reasoning_for_advance(request, tokens)
            return request.structured_output_request.grammar.accept_tokens("r", answer)
        return self.manager.status(request) is not Status.FAILED

    def rows(self, request, draft=(), layer="advance"):
        if layer == "advance":
            return self.manager.masks([request], {request.request_id: draft}).bitmask
        return self.manager.grammar_bitmask({"r": request}, ["r"], {"r": draft})

    def allowed(self, request, layer="advance"):
        return ids_in(self.rows(request, layer=layer)[0])

    def is_free(self, request, layer="advance"):
        return is_free(self.rows(request, layer=layer)[0])

    def is_thinking(self, row):
        """The row is free, but for tokens that run on past the end of a text marker."""
        banned = (token for token in ids_in(~row) if token < len(self.tokenizer))
        return is_free(row) or all(">" in self.tokenizer.decode(token)[:-1] for token in banned)

    def oracle(self, *parts, constraint=JSON, **options):
        """What a request with no reasoner allows after `parts`."""
        reasoner_cls = self.manager.reasoner_cls
        request = self.start(None, "", constraint, **options)
        assert self.feed(request, *parts)
        allowed = self.allowed(request)
        self.manager.reasoner_cls = reasoner_cls
        return allowed

    def phase(self, request):
        """What the next row shows, for a request with the constraint `JSON` that has no answer yet."""
        allowed, first = self.allowed(request), self.oracle()
        if len(allowed) > len(self.tokenizer) - 100:
            return "thinking"
        assert first <= allowed
        return "answer" if allowed == first else "undecided"

    def take_forced(self, request, layer="advance"):
        """Feeds the only token of each row until the answer begins, and gives their text."""
        start = len(request.all_token_ids)
        while not boundary(request)[0]:
            (token,) = self.allowed(request, layer)
            assert self.feed(request, token, layer=layer)
        return self.tokenizer.decode(request.all_token_ids[start:])

    def status(self, request):
        return self.manager.status(request)

    def text(self, request):
        return tuple(self.manager.text(request))


def is_free(row):
    return bool((row == -1).all())


def boundary(request):
    state = request.structured_output_request
    return state.reasoning_ended, state.reasoning_end_token_index


class TwoMethods:
    """A reasoner of a user's own, whose marker is the token "###"."""

    def __init__(self, tokenizer, marker="###"):
        (self.marker,) = tokenizer.encode(marker)

    def is_reasoning_end(self, input_ids):
        return self.marker in input_ids

    def is_reasoning_end_streaming(self, input_ids, delta_ids):
        return self.marker in delta_ids
