"""A reasoning parser for `--reasoning-parser-plugin`: DeepSeek R1's, but it breaks at one word."""

from vllm.reasoning import ReasoningParserManager


@ReasoningParserManager.register_module("faulty")
class FaultyParser(ReasoningParserManager.get_reasoning_parser("deepseek_r1")):
    def find_reasoning_end(self, token_ids):
        if self.model_tokenizer.decode(list(token_ids)) == " crash":
            raise RuntimeError("the parser broke")
        return super().find_reasoning_end(token_ids)
