import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from airwing.config.modes import DEFAULT_WINDOW
from airwing.config.prices import has_price, priced
from airwing.config.settings import Price
from airwing.models import Usage, resolve_model
from airwing.models.catalog import context_window
from airwing.testing.scripted import ScriptedModel


@pytest.mark.parametrize("tokens", [1_000, 200_000, 200_001, 900_000])
@pytest.mark.parametrize(
    ("provider", "listed"), [("anthropic", "anthropic"), ("openai", "openai"), ("gemini", "google")]
)
def test_costs_agree_with_the_tables_own_arithmetic(provider, listed, tokens):
    ours = Usage(input_tokens=tokens, cached_tokens=300, cache_write_tokens=200, output_tokens=50)
    theirs = genai_prices.Usage(input_tokens=tokens, cache_read_tokens=300, cache_write_tokens=200, output_tokens=50)
    models = get_snapshot().find_provider(None, listed, None).models
    families = ("claude-sonnet", "gpt-5", "gemini-2.5-pro")
    names = [model.id for model in models if model.id.startswith(families) and model.is_match(model.id)]
    assert names
    for name in names:
        expected = genai_prices.calc_price(theirs, name, provider_id=listed).total_price
        assert priced(f"{provider}:{name}", ours, {}).cost == pytest.approx(float(expected)), name


def test_given_prices_win_and_unknown_ones_stay_unknown():
    usage = Usage(input_tokens=1_000_000, cached_tokens=500_000, output_tokens=1_000_000)
    assert priced("openai:GPT-5", usage, {"openai:gpt-5": Price(input=2, output=3, cached=1)}).cost == 4.5
    assert priced("openai-chat:mine", usage, {}).cost is None and not has_price("openai-chat:mine", {})
    assert [priced(name, usage, {}).cost for name in ("offline", "scripted", "ollama:x")] == [0, 0, 0]
    assert priced("openai:gpt-5", Usage(input_tokens=1, cost=7), {}).cost == 7


async def test_windows(server):
    names = ("anthropic:claude-haiku-4-5", "openai:unheard-of", "ollama:x")
    assert [context_window(resolve_model(name)) for name in names] == [200_000, DEFAULT_WINDOW, 4_096]
    assert context_window(ScriptedModel([], context_window=99)) == 99
