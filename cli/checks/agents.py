"""Whether the agents load, and whether their models answer and have a known window and price."""

import asyncio
from collections.abc import Iterator, Sequence

from ...config.modes import DEFAULT_WINDOW
from ...config.prices import has_price, priced
from ...config.settings import Settings
from ...models import Model
from ...models.catalog import context_window
from ...models.http.pool import close_models
from ...records import ConfigError, ModelError, ModelRequest, Usage, UserMessage
from ...tools.mcp import registry as mcp
from ...tools.mcp.listing import Listing
from ...workers.registry import AgentRegistry, load_registry
from .finding import Finding

MODEL_SECONDS = 60
OFFLINE = Finding("model", "warn", "offline is no language model. Set AIRWING_MODEL for real work.")


def check_agents(settings: Settings, modes: Sequence[str], request: bool) -> Iterator[Finding]:
    registry = load_registry(settings, modes, warn=False, check_sandbox=False)
    yield Finding("agents", "ok", f"{', '.join(registry.agents)}, in {', '.join(registry.modes)}.")
    yield from _check_tools(registry)
    yield from _check_sandbox(registry)
    models: dict[str, Model] = {}
    capped: set[str] = set()
    for agent in registry.agents.values():
        for config in registry.modes.values():
            used = {model.name: model for model in (registry.model(agent, config), registry.fallback(agent)) if model}
            models |= used
            capped |= set(used) if config.limits.strictest(agent.limits).max_cost else set[str]()
    for model in models.values():
        yield _reply(model, request)
        yield check_window(model, settings)
        yield check_price(model.name, settings, model.name in capped)


def _check_tools(registry: AgentRegistry) -> Iterator[Finding]:
    """Lists the tools of each MCP server that a mode binds, and warns where schemas crowd the messages out."""
    servers = registry.settings.mcp
    names = [name for name in servers if any(name in config.tool_groups for config in registry.modes.values())]

    async def list_all() -> list[Listing]:
        return await asyncio.gather(*(mcp.listing(name, servers[name], ()) for name in names))

    listings = dict(zip(names, asyncio.run(list_all()), strict=True)) if names else {}
    for name, listing in listings.items():
        if listing.fault:
            yield Finding("mcp", "warn", f"{name} is unavailable. {listing.fault} Check AIRWING_MCP__{name.upper()}.")
        else:
            deferred = sum(tool.deferred for tool in listing.tools)
            yield Finding("mcp", "ok", f"{name}: {len(listing.tools)} tools, {deferred} of them deferred.")
    for agent in registry.agents.values():
        if warning := registry.delegation_warning(agent):
            yield Finding("tools", "warn", warning)
        for config in registry.modes.values():
            if (groups := registry.bound_groups(agent, config)) is not None:
                tools = [tool for name in groups if name in listings for tool in listings[name].tools]
                if warning := registry.schema_warning(agent, config, tools):
                    yield Finding("tools", "warn", warning)


def _check_sandbox(registry: AgentRegistry) -> Iterator[Finding]:
    if sandbox := registry.sandbox_for(group for config in registry.modes.values() for group in config.tool_groups):
        try:
            sandbox.check_at_start()
        except ConfigError as error:
            yield Finding("sandbox", "fail", str(error))
        else:
            yield Finding("sandbox", "ok", f"{registry.settings.sandbox} runs a command.")


def _reply(model: Model, request: bool) -> Finding:
    async def ask() -> None:
        question = ModelRequest(instructions="", messages=[UserMessage("Say OK.")], settings={"max_tokens": 16})
        try:
            await asyncio.wait_for(model.reply(question, lambda _: None), MODEL_SECONDS)
        finally:
            await close_models()

    if model.name == "offline":
        return OFFLINE
    if not request:
        return Finding("model", "unknown", f"{model.name} has what it needs for a request. None was sent.")
    try:
        asyncio.run(ask())
    except ModelError as error:
        if error.kind == "rate_limited":
            return Finding("model", "warn", f"{error} If that is usual, set AIRWING_RATE_LIMITS.")
        return Finding("model", "fail", f"{error} Check the model's name, and its provider's key and address.")
    except TimeoutError:
        return Finding("model", "fail", f"{model.name} gave no reply in {MODEL_SECONDS} s. Check its server.")
    except Exception as error:
        return Finding("model", "fail", f"{model.name} raised {error!r}. Fix its `reply`.")
    return Finding("model", "ok", f"{model.name} answers.")


def check_window(model: Model, settings: Settings) -> Finding:
    window = settings.context_window or context_window(model)
    configured = settings.context_window or getattr(model, "context_window", None)
    # The table that has the prices has the windows, so the default for a model outside it is a guess.
    if not configured and (
        model.name.startswith("ollama:") or (window == DEFAULT_WINDOW and not has_price(model.name, {}))
    ):
        return Finding("window", "warn", f"{model.name}: {window:,} tokens is a guess. Set AIRWING_CONTEXT_WINDOW.")
    return Finding("window", "ok", f"{model.name}: {window:,} tokens.")


def check_price(name: str, settings: Settings, capped: bool) -> Finding:
    samples = Usage(input_tokens=1_000), Usage(output_tokens=1_000)
    reading, writing = (priced(name, usage, settings.prices).cost for usage in samples)
    if reading is not None and writing is not None:
        return Finding("price", "ok", f"{name}: ${reading * 1e3:g} in, ${writing * 1e3:g} out, per million tokens.")
    if ":" not in name:
        return Finding("price", "unknown", f"{name} has no listed price. Its replies may carry their own cost.")
    message = f"{name} has no known price, so a job with a cost limit fails. Set AIRWING_PRICES."
    return Finding("price", "fail" if capped else "warn", message)
