"""The Triton kernel, which masks and restores in one launch.

A row is split among programs, so none of them sees that the whole row is dead. Each adds to the row's
tally that it is done, and whether it saw a token left. The last one restores the row if none did, and
clears the tally for the next launch.

Triton's versions differ in how a compiled kernel takes constexpr parameters, so this one has none.
"""

import triton
import triton.language as tl

BLOCK = tl.constexpr(8192)  # The columns of one program.
_SAW_A_TOKEN = tl.constexpr(1 << 16)  # A tally counts the finished programs in the bits below this one.


def program_count(height: int, width: int) -> int:
    block: int = BLOCK.value
    return height * ((width + block - 1) // block)


@triton.jit(do_not_specialize=["words", "start", "banned", "restore"])
def mask_rows(  # type: ignore[no-untyped-def]
    logits, table, index, row_stride, column_stride, width, words, start, banned, restore
):
    """`index` has each row's offset in `table`, or -1, and then each row's tally."""
    blocks = (width + BLOCK - 1) // BLOCK
    row = tl.program_id(0) // blocks
    offset = tl.load(index + row)
    if offset >= 0:
        row_logits = logits + row.to(tl.int64) * row_stride
        lines = tl.program_id(0) % blocks * (BLOCK // 32) + tl.arange(0, BLOCK // 32)
        lanes = tl.arange(0, 32)[None, :]
        columns = lines[:, None] * 32 + lanes
        bits = _words(table + offset, words, start, lines)[:, None]
        allowed = ((bits >> lanes) & 1) == 1
        addresses = row_logits + columns.to(tl.int64) * column_stride
        minus_infinity = banned.to(logits.dtype.element_ty)
        # Skipping by the word, not by the token, lets loads and stores be vectors.
        values = tl.load(addresses, mask=(columns < width) & (bits != 0), other=minus_infinity)
        values = tl.where(allowed, values, minus_infinity)
        tl.store(addresses, values, mask=(columns < width) & (bits != -1))

        if restore != 0:
            tally = index + tl.num_programs(0) // blocks + row
            report = 1 + _SAW_A_TOKEN * tl.max((values != minus_infinity).to(tl.int32))
            # One thread reports for all. Their stores must come first, or they could undo a restore.
            tl.debug_barrier()
            total = tl.atomic_add(tally, report, sem="acq_rel") + report
            if total % _SAW_A_TOKEN == blocks:
                tl.store(tally, 0)
                if total < _SAW_A_TOKEN:
                    _restore(row_logits, column_stride, width, table + offset, words)


@triton.jit
def _words(mask, words, start, lines):  # type: ignore[no-untyped-def]
    """For each line of 32 columns, the mask's bits. Tokens past the mask's end are banned."""
    at, shift = start // 32 + lines, start % 32
    bits = tl.load(mask + at, mask=at < words, other=0)
    if shift != 0:  # A line then takes its bits from two words.
        following = tl.load(mask + at + 1, mask=at + 1 < words, other=0)
        bits = (bits.to(tl.uint32) >> shift.to(tl.uint32)).to(tl.int32) | (following << (32 - shift))
    return bits


@triton.jit
def _restore(row_logits, column_stride, width, mask, words):  # type: ignore[no-untyped-def]
    # Whole blocks here would raise the registers that every program holds, and so fewer would run at once.
    for first in range(0, width, BLOCK // 4):
        columns = first + tl.arange(0, BLOCK // 4)
        bits = tl.load(mask + (columns >> 5), mask=(columns < width) & (columns >> 5 < words), other=0)
        allowed = ((bits >> (columns & 31)) & 1) == 1
        tl.store(row_logits + columns.to(tl.int64) * column_stride, 0, mask=allowed)
