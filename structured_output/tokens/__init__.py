"""The tokenizer's tokens, and rows as sets of them."""
