from itertools import product

from airwing.context.tokens import text_tokens, within


def test_a_short_text_is_within_a_size_exactly_if_its_estimate_is():
    for letters in product(["a", "b", "q", "A", "0", ".", " ", "\n", "\0", "é", "五", "🦊"], repeat=3):
        tokens = text_tokens(text := "".join(letters) * 5)
        assert within(text, tokens) and not within(text, tokens - 1), text
