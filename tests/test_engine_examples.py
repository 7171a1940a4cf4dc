"""The examples for engine authors. They run in a light install too."""

import json
import re
import runpy

import numpy as np

from structured_output import Status, StructuredOutputManager
from tests.harness import ROOT


def test_the_scheduler_finishes_both_requests(capsys):
    runpy.run_path(str(ROOT / "examples" / "scheduler_step.py"), run_name="__main__")
    printed = dict(line.split(" FINISHED ") for line in capsys.readouterr().out.splitlines())
    assert json.loads(printed["weather"]).keys() == {"sky", "celsius"}
    assert re.fullmatch(r"\d{3}-\d{4}", printed["phone"])


def test_slots_and_drafts_give_what_one_token_at_a_time_gives():
    example = runpy.run_path(str(ROOT / "examples" / "fixed_slots.py"))
    with StructuredOutputManager(example["VOCABULARY"]) as manager:
        engine = example["Engine"](manager)
        results = dict(engine.serve(example["some_requests"]()))
        for request in example["some_requests"]():
            manager.grammar_init(request)
            while manager.wait(request) is Status.READY:
                logits = example["target_model"](request.all_token_ids)[np.newaxis]
                manager.masks([request]).apply(logits, {request.request_id: 0})
                request.append_output_token_ids(int(logits.argmax()))
                manager.advance(request)
            assert str(results[request.request_id]) == str(request.error or manager.text(request).answer)
    assert engine.accepted_drafts >= 6
    assert json.loads(results["weather"])["sky"] in ("clear", "cloudy")
    assert re.fullmatch(r"\d{3}-\d{4}", results["phone"]) and "missing" in str(results["broken"])
