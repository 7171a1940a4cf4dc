"""The code that writes masks into logits, one kernel a file. `Masks.apply` picks among them."""

from structured_output.kernels.dispatch import warm_up
from structured_output.kernels.pure import masked_logits

__all__ = ["masked_logits", "warm_up"]
