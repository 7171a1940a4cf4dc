"""Takes the place of vLLM's workers, and costs almost nothing."""

from __future__ import annotations

from typing import Any

from vllm.v1.outputs import ModelRunnerOutput

from tests.integrations.vllm.executors import Worker, done


class ReplayingExecutor(Worker):
    """Gives the next token of `outputs[prompt]`. It does not read the bitmask, which a GPU would apply."""

    outputs: list[list[int]]

    def execute_model(self, scheduler_output: Any, non_block: bool = False) -> Any:
        for name in scheduler_output.finished_req_ids:
            self.tokens.pop(name, None)
        for new in scheduler_output.scheduled_new_reqs:
            self.tokens[new.req_id] = iter(self.outputs[new.prompt_token_ids[0]])
        self.names = list(scheduler_output.num_scheduled_tokens)
        return done(None if self.names else ModelRunnerOutput([]), non_block)

    def sample_tokens(self, grammar_output: Any, non_block: bool = False) -> Any:
        tokens = self.tokens
        return done(ModelRunnerOutput(self.names, [[next(tokens[name])] for name in self.names]), non_block)
