"""Forward passes and wall time that drafts save a real model, through `Model.ask`."""

from __future__ import annotations

import time
from collections import Counter
from contextlib import ExitStack

from benchmarks.asking import TEXTS
from benchmarks.common import print_table
from structured_output.decoding import Model, load_model

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MAX_TOKENS = 125


def main() -> None:
    """One prompt at a time, with and without drafts in turn. The time has the prefill and the compile."""
    loaded = load_model(MODEL)
    counts: Counter[str] = Counter()
    loaded.model.register_forward_hook(lambda *_: counts.update(["passes"]))
    rows = []
    with ExitStack() as stack:
        plain = stack.enter_context(Model(loaded.model, loaded.tokenizer, num_drafts=0))
        drafting = stack.enter_context(Model(loaded.model, loaded.tokenizer))
        for model in plain, drafting:
            model.ask("Is the model warm?", dict[str, bool], max_tokens=4)
        for name, sample in TEXTS.items():
            passes, seconds, same = [0, 0], [0.0, 0.0], 0
            for text, _ in sample.texts:
                answers = []
                for side, model in enumerate([plain, drafting]):
                    counts.clear()
                    began = time.perf_counter()
                    answers.append(
                        model.ask(sample.prompt.format(text), sample.output, max_tokens=MAX_TOKENS)
                    )
                    seconds[side] += time.perf_counter() - began
                    passes[side] += counts["passes"]
                same += answers[0].text == answers[1].text
            times = [f"{each:.1f}" for each in seconds]
            gain = f"{seconds[0] / seconds[1]:.2f}×"
            rows.append([name, f"{same} of {len(sample.texts)}", *passes, *times, gain])
    header = ["Texts", "Same text", "Passes, no drafts", "Passes", "Seconds, no drafts", "Seconds", "Gain"]
    print_table("Drafts in `Model.ask`", header, rows)


if __name__ == "__main__":
    main()
