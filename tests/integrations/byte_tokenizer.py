from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast


def byte_tokenizer():
    """So small that a stock backend compiles every constraint at once."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    model = Tokenizer(models.BPE({piece: token for token, piece in enumerate(alphabet)}, []))
    model.pre_tokenizer, model.decoder = (
        pre_tokenizers.ByteLevel(add_prefix_space=False),
        decoders.ByteLevel(),
    )
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=model, eos_token="<|eos|>")
    tokenizer.add_tokens(["<|close|>"])  # Kimi K3's tag names this token.
    return tokenizer
