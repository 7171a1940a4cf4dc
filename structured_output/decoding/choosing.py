"""Answers a question that has only a list of answers: the model replies freely, and the list is scored.

Masks pick a choice one token at a time, so a model that begins a sentence with "The" ends up at "The Valley".
Here the choices are compared whole, at the place where the model's own reply names one.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch

from structured_output.asking.answer import Answer, answer_of
from structured_output.asking.choice_list import Choices
from structured_output.decoding.mentions import Mention
from structured_output.decoding.replies import FreeReply
from structured_output.decoding.runner import Runner
from structured_output.decoding.sampler import Sampler
from structured_output.decoding.scoring import Tokens, log_probabilities
from structured_output.errors import StructuredOutputError
from structured_output.overruling import FOR_NO_CHOICE, Note

_MOST = 0.5


def chosen_after(model: Any, reply: FreeReply) -> Answer[Any]:
    question, request = reply.question, reply.generation.request
    if request.error is not None or reply.is_cut_in_thought:
        return answer_of(reply.manager, request, reply.generation.finish_reason or "error", [])

    choices, constraint = question.choices, question.constraint
    assert choices is not None and constraint is not None
    reading = question.mentions.read(reply.said)
    scores = _scores(model, reply, reading.answer, choices)
    notes = []
    if reading.answer is None and reply.said.strip():
        elsewhere = 1 - float(scores.logsumexp(0).exp())
        if elsewhere > _MOST:
            notes.append(Note(0, reply.said.strip(), elsewhere, FOR_NO_CHOICE))
        denied = torch.tensor([choice in reading.denied for choice in choices])
        if scores[~denied].isfinite().any():
            scores[denied] = -torch.inf

    text = list(choices)[Sampler(question.sampling, scores.device).draw(scores.clone())]
    names, shares = [each[0] for each in choices.values()], scores.softmax(0).tolist()
    ranked = {names[index]: shares[index] for index in scores.argsort(descending=True, stable=True)}
    answer: Answer[Any] = Answer(
        text, "stop", reasoning=reply.reasoning, overruled=notes, probabilities=ranked
    )
    try:
        return replace(answer, _value=constraint.parse(text))
    except StructuredOutputError as refusal:  # A type's own validators run only here.
        return replace(answer, finish_reason="error", error=refusal)


def _scores(model: Any, reply: FreeReply, mention: Mention | None, choices: Choices) -> torch.Tensor:
    """The log-probability of each choice, summed over the ways in which it may be written there."""
    stops = None
    if mention is not None:
        position = reply.start + mention.start
        space = " " if reply.text[:position].endswith(" ") else ""
        before = reply.up_to(position - len(space))
        written = _spellings(choices, space, (mention.choice, reply.said[mention.start : mention.end]))
    elif reply.said.strip():
        before, written = reply.cued(), _spellings(choices, " ")
    else:
        before, stops = reply.up_to(reply.start), reply.manager.eos_token_ids
        written = _as_whole_answers(choices, reply, before)

    def tokens_of(text: str) -> Tokens:
        if stops is None and not text.strip():
            return (min(reply.manager.eos_token_ids),)  # In a sentence, the empty choice is to say no more.
        return tuple(reply.tokenize(text, before))

    owners = {tokens_of(text): choice for text, choice in written.items()}
    found: dict[str, list[float]] = {choice: [] for choice in choices}
    for tokens, score in log_probabilities(Runner(model), before, list(owners), stops).items():
        found[owners[tokens]].append(score)
    return torch.stack([torch.tensor(each, dtype=torch.float64).logsumexp(0) for each in found.values()])


def _as_whole_answers(choices: Choices, reply: FreeReply, before: list[int]) -> dict[str, str]:
    """SentencePiece starts an answer with a space that is no part of it."""
    spellings = reply.manager.model_vocabulary.spellings
    needs_space = spellings.adds_space and not spellings.text(before[-1:])[-1:].isspace()
    return {
        f" {name}" if needs_space and name[:1].strip() else name: choice
        for choice, names in choices.items()
        for name in names
    }


def _spellings(choices: Choices, space: str, said: tuple[str, str] | None = None) -> dict[str, str]:
    """From each way to write a name in a sentence to its choice. `said` is a choice and the reply's way."""
    names = [(name.strip(), choice) for choice, each in choices.items() for name in each]
    written = {}
    if said is None or said[1][:1].isupper():
        written = {name[:1].upper() + name[1:]: choice for name, choice in names}
    if said is not None:
        written[said[1]] = said[0]
    written |= dict(names)  # Of "a" and "A", each keeps its own spelling.
    return {space + text: choice for text, choice in written.items()}
