"""The part of vLLM's model runner that keeps the requests' tokens and calls a speculator, on the CPU."""

from types import SimpleNamespace

import torch


class DraftingRunner:
    """It has a speculator only for a method that a plugin has registered."""

    def __init__(self, config):
        self.speculator = None
        if getattr(config.speculative_config, "custom_method", None) is None:
            return
        from vllm.v1.worker.gpu.spec_decode import init_speculator

        count, length = config.scheduler_config.max_num_seqs, config.model_config.max_model_len
        self.history = torch.zeros((count, length), dtype=torch.int32)
        self.lengths = torch.zeros(count, dtype=torch.int32)
        self.slots, self.free = {}, list(range(count))
        self.width = config.model_config.get_vocab_size()
        states = SimpleNamespace(
            all_token_ids=SimpleNamespace(gpu=self.history), total_len=SimpleNamespace(gpu=self.lengths)
        )
        self.speculator = init_speculator(config, torch.device("cpu"), states)
        # vLLM warms a worker up with keywords only, and with requests that were never added.
        unused = dict.fromkeys(["attn_metadata", "slot_mappings", "last_hidden_states", "aux_hidden_states"])
        warm = self.speculator.propose(
            input_batch=SimpleNamespace(num_reqs=2), num_sampled=torch.ones(2), dummy_run=True, **unused
        )
        assert warm.shape == (2, config.num_speculative_tokens)
        self.speculator.reset_state()

    def update_requests(self, step):
        if self.speculator is None:
            return
        if step.finished_req_ids:
            self.speculator.on_requests_finished(step.finished_req_ids)
        for name in sorted({*step.finished_req_ids, *(step.preempted_req_ids or ())} & self.slots.keys()):
            self.free.append(self.slots.pop(name))
        for new in step.scheduled_new_reqs:
            slot = self.slots[new.req_id] = self.free.pop()
            self.lengths[slot] = 0
            self._append(slot, list(new.prefill_token_ids))
            self.speculator.add_request(slot, new)

    def propose(self, names, sampled):
        slots = [self.slots[name] for name in names]
        for slot, tokens in zip(slots, sampled, strict=True):
            self._append(slot, tokens)
        batch = SimpleNamespace(req_ids=names, num_reqs=len(names), idx_mapping=torch.tensor(slots))
        counts = torch.tensor(list(map(len, sampled)), dtype=torch.int32)
        drafts = self.speculator.propose(batch, {}, {}, None, None, counts, *[None] * 5)
        assert drafts.min() >= 0 and drafts.max() < self.width  # The model would look each one up.
        return dict(zip(names, drafts.tolist(), strict=True))

    def _append(self, slot, tokens):
        start = int(self.lengths[slot])
        tokens = tokens[: self.history.shape[1] - start]
        self.history[slot, start : start + len(tokens)] = torch.tensor(tokens, dtype=torch.int32)
        self.lengths[slot] += len(tokens)
