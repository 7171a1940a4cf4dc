import pytest

from structured_output import decoding
from structured_output.cli import main
from structured_output.decoding.loading import LoadedModel
from tests.decoding.test_runner import GROUPED, tiny_model

TOOL = {
    "name": "scale",
    "description": "Sets the number of pods.",
    "inputSchema": {"type": "object", "properties": {"pods": {"type": "integer", "maximum": 5}}},
}


@pytest.fixture
def generate(smollm, monkeypatch, capsys, tmp_path):
    """The command with a random model in place of the default one: any valid output is the masks' work."""
    loaded = LoadedModel(tiny_model("llama", vocab_size=len(smollm), **GROUPED), smollm, len(smollm), ())
    monkeypatch.setattr(decoding, "load_model", lambda name, device: loaded)
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        status = main(["generate", *arguments])
        return status, *capsys.readouterr()

    return call
