"""An engine with its own vocabulary, one fixed buffer of masks, and a slot in it for each request.

Its draft model knows only part of the vocabulary, as EAGLE-3's does. Seeded logits stand in for both models.
"""

from collections import deque

import numpy as np

from structured_output import Constraint, Request, Status, StructuredOutputManager, Vocabulary
from structured_output.kernels import masked_logits

SLOTS, DRAFTS = 2, 3
WINDOW = DRAFTS + 1  # A slot has a row before each draft, and one after the last.

TOKENS = [*(bytes([byte]) for byte in range(256)), b'{"', b'":', b'"}', b"sky", b"clear", b"cloudy", b"<end>"]
VOCABULARY = Vocabulary(TOKENS, eos_token_ids=[len(TOKENS) - 1])

# EAGLE-3 stores offsets: the draft model's token `i` is the target's token `i + d2t[i]`.
D2T = np.array([ord("0")] * 10 + [246] * 6)  # The digits, and the six longer tokens.
TARGET_IDS = np.arange(len(D2T)) + D2T


def target_model(tokens):
    return np.random.default_rng(tokens).standard_normal(len(TOKENS), dtype=np.float32)


def draft_model(tokens):
    return target_model(tokens)[TARGET_IDS]


class Engine:
    def __init__(self, manager):
        self.manager = manager
        self.slots = [None] * SLOTS
        self.accepted_drafts = 0
        # On a GPU these are pinned, and are copied to a tensor that a captured graph reads.
        self.bitmask = np.full((SLOTS * WINDOW, (manager.vocab_size + 31) // 32), -1, dtype=np.int32)
        self.constrained = np.zeros(SLOTS * WINDOW, dtype=np.bool_)

    def serve(self, requests):
        for request in requests:
            self.manager.grammar_init(request)
        waiting = deque(requests)
        while waiting or any(self.slots):
            if waiting and None in self.slots:
                self.admit(waiting)
            self.step()
            yield from self.retire()

    def admit(self, waiting):
        """The first request takes a slot once it has compiled. Only an idle engine waits for that."""
        if self.manager.wait(waiting[0], 0 if any(self.slots) else None) is not Status.COMPILING:
            self.slots[self.slots.index(None)] = waiting.popleft()

    def step(self):
        drafts = {slot: self.draft(slot, request) for slot, request in enumerate(self.slots) if request}
        logits = np.zeros((SLOTS * WINDOW, len(TOKENS)), dtype=np.float32)
        self.constrained[:] = False  # A row that is not filled in this step still has an old mask.
        for slot, draft in drafts.items():
            request, first = self.slots[slot], slot * WINDOW
            self.manager.fill(request, self.bitmask, first, draft)
            self.constrained[first : first + len(draft) + 1] = True
            for count in range(len(draft) + 1):
                logits[first + count] = target_model(request.all_token_ids + draft[:count])

        sampled = masked_logits(logits, self.bitmask, self.constrained).argmax(axis=1)

        for slot, draft in drafts.items():
            tokens = sampled[slot * WINDOW : (slot + 1) * WINDOW].tolist()
            accepted = 0
            while accepted < len(draft) and tokens[accepted] == draft[accepted]:
                accepted += 1
            self.accepted_drafts += accepted
            self.slots[slot].append_output_token_ids(tokens[: accepted + 1])
        self.manager.advance_all([self.slots[slot] for slot in drafts])

    def draft(self, slot, request):
        """The request does not move, so there is nothing to undo afterwards."""
        draft = []
        while len(draft) < DRAFTS:
            self.manager.fill(request, self.bitmask, slot * WINDOW, draft)
            row = self.bitmask[slot * WINDOW + len(draft)]
            allowed = (row[TARGET_IDS >> 5] >> (TARGET_IDS & 31)) & 1 == 1
            if not allowed.any():
                break  # The draft model has no token that can come next.
            logits = np.where(allowed, draft_model(request.all_token_ids + draft), -np.inf)
            draft.append(int(TARGET_IDS[logits.argmax()]))
        return draft

    def retire(self):
        for slot, request in enumerate(self.slots):
            if request and self.manager.status(request) is not Status.READY:
                yield request.request_id, request.error or self.manager.text(request).answer
                self.manager.release(request)
                self.slots[slot] = None


def some_requests():
    weather = {"properties": {"sky": {"enum": ["clear", "cloudy"]}}, "required": ["sky"], "type": "object"}
    return [
        Request("weather", [1], Constraint(json=weather, closed_objects=True, max_whitespace=0)),
        Request("phone", [2], Constraint(regex=r"\d{3}-\d{4}")),
        Request("broken", [3], Constraint(grammar="root ::= missing")),
        Request("year", [4], Constraint(regex=r"in \d{4}")),
    ]


if __name__ == "__main__":
    with StructuredOutputManager(VOCABULARY) as manager:
        engine = Engine(manager)
        for name, result in engine.serve(some_requests()):
            print(f"{name}: {result}")
        print(f"{engine.accepted_drafts} drafts accepted")
