"""For every parser that vLLM registers: what its own manager lets finish also finishes under the plugin."""

import json
import re
from copy import deepcopy
from importlib.resources import files
from pathlib import Path

import pytest

pytest.importorskip("vllm")

import vllm
from mistral_common.tokens.tokenizers.base import SpecialTokens
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, PreTrainedTokenizerFast
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.exceptions import VLLMValidationError
from vllm.parser.parser_manager import ParserManager
from vllm.reasoning import ReasoningParserManager
from vllm.tokenizers import cached_tokenizer_from_config, get_tokenizer
from vllm.tool_parsers import ToolParserManager
from vllm.v1.structured_output import StructuredOutputManager as StockManager

from reasoners.tokenizers import spellings_of
from tests.integrations.ergo_model import write_ergo_model
from tests.integrations.vllm.conftest import MODEL
from tests.integrations.vllm.driving import admitted, rows, writes
from tests.integrations.vllm.executors import flags
from tests.integrations.vllm.stock_outputs import encoded, short_output

TRIP = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "integer"}},
    "required": ["city", "days"],
}
TOOLS = [{"type": "function", "function": {"name": "plan", "parameters": TRIP, "strict": True}}]
AS_JSON = {"response_format": {"type": "json_schema", "json_schema": {"name": "trip", "schema": TRIP}}}
TOOL_REQUESTS = [
    {"tools": TOOLS, "tool_choice": "required"},
    {"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "plan"}}},
    {"tools": TOOLS, "tool_choice": "auto"},
    {"tools": TOOLS, "tool_choice": "auto", **AS_JSON},
    AS_JSON,
]
# The parsers `hf` and `beam` read their format from the tokenizer.
RESPONSE_TEMPLATE = {
    "start_anchor": "<|im_start|>assistant\n",
    "fields": {
        "reasoning_content": {"open": "<think>", "close": "</think>"},
        "content": {"open": "<|answer|>", "close": "<|end|>"},
        "tool_calls": {
            "open_pattern": r"<\|invoke\|>(?P<name>\w+)\n",
            "close": "<|end|>",
            "content": "json",
            "repeats": True,
            "transform": {"type": "function", "function": {"name": "{name}", "arguments": "{content}"}},
        },
    },
}
PROMPT = "<|im_start|>assistant\n"
# For the parsers whose format is more than a start and an end marker.
THOUGHTS = {
    "granite": "Here is my thought process: Hm. Here is my response: ",
    "inkling": "<|content_thinking|>Hm.<|end_message|><|message_model|><|content_text|>",
    **dict.fromkeys(
        ["muse", "muse_glimmer", "musespark"],
        " to=self<|message|>Hm.<|eom|><|start|>assistant to=user<|message|>",
    ),
    "hunyuan_a13b": "<think>\nHm.\n</think>\n<answer>\n",
}


@pytest.fixture(scope="module")
def polyglot(tmp_path_factory):
    """The folder of a tokenizer with one token for each byte, and for each marker in vLLM's parsers."""
    root = Path(vllm.__file__).parent
    sources = [
        path for name in ("parser", "reasoning", "tool_parsers") for path in (root / name).rglob("*.py")
    ]
    quoted = re.compile(r"""["'](<[^\s<>"'{}()\\]{2,}>|\[/?[A-Z_]{4,}\])["']""")
    markers = {marker for path in sources for marker in quoted.findall(path.read_text())}
    markers |= {"<|im_start|>", "<|answer|>", "<|invoke|>", "<tool_calls>", "</tool_calls>"}
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    inner = Tokenizer(models.BPE({name: token for token, name in enumerate(alphabet)}, []))
    inner.pre_tokenizer, inner.decoder = (
        pre_tokenizers.ByteLevel(add_prefix_space=False),
        decoders.ByteLevel(),
    )
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=inner, eos_token="<|eos|>", response_template=RESPONSE_TEMPLATE
    )
    for marker in sorted(markers):
        tokenizer.add_tokens(marker, special_tokens=marker.startswith(("<|", "<｜", "[")))
    folder = tmp_path_factory.mktemp("polyglot")
    tokenizer.save_pretrained(folder)
    LlamaConfig().save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def tekken(tmp_path_factory):
    """The folder of a small Tekken tokenizer, of a version for which vLLM writes Lark grammars."""
    data = json.loads((files("mistral_common") / "data" / "tekken_240718.json").read_text())
    data["vocab"] = data["vocab"][:256]
    data["config"] |= {"version": "v13", "default_vocab_size": 356, "default_num_special_tokens": 100}
    data["special_tokens"] = [
        {"rank": rank, "token_str": token.value, "is_control": True}
        for rank, token in enumerate(SpecialTokens)
    ]
    folder = tmp_path_factory.mktemp("tekken")
    (folder / "tekken.json").write_text(json.dumps(data))
    LlamaConfig().save_pretrained(folder)
    return str(folder)


class Server:
    """vLLM's front end for a choice of parsers, before its own manager and the plugin's."""

    def __init__(self, build, folder, tools=None, reasoning=None, mode="hf"):
        size = len(get_tokenizer(folder, tokenizer_mode=mode))
        model = {"tokenizer": folder, "tokenizer_mode": mode, "get_vocab_size": lambda: size}
        self.ours, self.stock = (
            build(kind, model=model, reasoning_parser=reasoning or "") for kind in (None, StockManager)
        )
        self.config = self.stock.vllm_config
        self.tokenizer = cached_tokenizer_from_config(self.config.model_config)
        is_harmony = tools == "openai" or reasoning == "openai_gptoss"
        self.parser_cls = ParserManager.get_parser(tools, reasoning, True, "m", is_harmony)

    def ask(self, body, prompt=PROMPT):
        """False if vLLM refuses `body`, or makes no constraint from it."""
        request = ChatCompletionRequest(messages=[], **deepcopy(body))
        self.kwargs = {"chat_template_kwargs": {"thinking": True, "enable_thinking": True}}
        self.prompt = self.tokenizer.encode(prompt, add_special_tokens=False)
        self.parser = self.parser_cls(self.tokenizer, request.tools, **self.kwargs)
        self.parser.set_prompt_token_ids(self.prompt)
        try:
            request = self.parser.adjust_request(request)
        except VLLMValidationError:
            return False
        self.ended = request.resolve_reasoning_ended(self.parser, self.prompt)
        self.params = request.to_sampling_params(100, {})
        return self.params.structured_outputs is not None

    def admit(self, manager):
        params = deepcopy(self.params)
        if manager is self.stock:
            config = self.config
            params._validate_structured_outputs(
                config.model_config, config.structured_outputs_config, self.tokenizer
            )
        options = {"reasoning_ended": self.ended, "reasoning_parser_kwargs": self.kwargs}
        request = admitted(manager, self.tokenizer, self.prompt, params.structured_outputs, **options)
        assert not isinstance(error := request.structured_output_request.grammar, Exception), error
        return request

    def answer(self):
        return short_output(self.admit(self.stock), self.tokenizer, needed="days")

    def finishes(self, manager, text):
        tokens = [*encoded(self.tokenizer, text), self.tokenizer.eos_token_id]
        return writes(manager, self.admit(manager), tokens)


def check_calls(server):
    texts = []
    for body in TOOL_REQUESTS:
        if server.ask(body):
            texts.append(text := server.answer())
            assert server.finishes(server.stock, text), text
            assert server.finishes(server.ours, text), text
    assert any("Oslo" in text for text in texts)


@pytest.mark.parametrize("name", [name for name in ToolParserManager.list_registered() if name != "ergo"])
def test_a_call_finishes(build, polyglot, name):
    check_calls(Server(build, polyglot, tools=name))


def test_a_call_finishes_under_mistrals_grammar(build, tekken):
    server = Server(build, tekken, tools="mistral", mode="mistral")
    check_calls(server)
    assert server.params.structured_outputs.grammar


def test_a_call_under_ergos_tag_allows_no_control_token_that_vllm_bans(build, tmp_path):
    pytest.importorskip("vllm.tokenizers.ergo")
    write_ergo_model(tmp_path)
    LlamaConfig().save_pretrained(tmp_path)
    server = Server(build, str(tmp_path), tools="ergo", mode="ergo")
    tokenizer = server.tokenizer
    text = spellings_of(tokenizer).spell(b'{"name":"plan","arguments":{"city":"Oslo","days":7}}')
    call = [tokenizer.control_ids["<ctrl3>"], *text, tokenizer.control_ids["<ctrl4>"]]
    for body in TOOL_REQUESTS[:3]:
        assert server.ask(body)
        requests = {manager: server.admit(manager) for manager in (server.ours, server.stock)}
        for token in [*call, tokenizer.eos_token_id]:
            ours, stock = (flags(rows(*pair)[0])[tokenizer.all_special_ids] for pair in requests.items())
            assert not (ours & ~stock).any(), tokenizer.decode(token)
            assert all(writes(manager, request, [token]) for manager, request in requests.items())


@pytest.mark.parametrize("name", ReasoningParserManager.list_registered())
def test_an_answer_finishes_with_and_without_reasoning(build, polyglot, name):
    # That parser looks up the pieces of its marker in a real vocabulary.
    server = Server(build, MODEL if name == "olmo3" else polyglot, reasoning=name)
    assert server.ask(AS_JSON)
    markers = server.parser.reasoning_parser
    start, end = markers.reasoning_start_str or "", markers.reasoning_end_str or "</think>"
    cases = [(PROMPT, ""), (PROMPT, THOUGHTS.get(name, f"{start}Hm.{end}"))]
    if start and name not in THOUGHTS:
        cases.append((PROMPT + start, f"Hm.{end}"))
    finished = 0
    for prompt, thought in cases:
        assert server.ask(AS_JSON, prompt)
        text = thought + server.answer()
        if server.finishes(server.stock, text):
            finished += 1
            assert server.finishes(server.ours, text), text
    assert finished


@pytest.mark.parametrize("name", ["granite", "deepseek_r1"])
@pytest.mark.parametrize("answer", ["I give up.", '{"city":"Oslo"}', '{"city":"Oslo","days":7'])
def test_an_invalid_answer_does_not_finish(build, polyglot, name, answer):
    server = Server(build, polyglot, reasoning=name)
    assert server.ask(AS_JSON)
    assert not server.finishes(server.ours, THOUGHTS.get(name, "") + answer)
