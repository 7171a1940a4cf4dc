"""A logit processor by which a request says what the model wants to write. The mask has the last word."""

from sglang.srt.sampling.custom_logit_processor import CustomLogitProcessor, output_ids_with_uncommitted


class Wish(CustomLogitProcessor):
    """Raises the next token of `wish` above all. Once the output has left it, the model wants to end."""

    supports_uncommitted_output_ids = True

    def __call__(self, logits, custom_param_list):
        for row, params in zip(logits, custom_param_list, strict=True):
            written, wish = list(output_ids_with_uncommitted(params["__req__"], params)), params["wish"]
            for rank, token in enumerate(params["endings"], 1):
                row[token] += 100 * rank
            if written == wish[: len(written)]:
                row[wish[len(written) : len(written) + 1]] += 10_000
        return logits
