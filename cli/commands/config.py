"""`airwing config`: the settings and each mode as they take effect, with secrets hidden."""

import json
import re
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, cast

from ..connection import read_settings
from ..output.terminal import say, write_json
from .options import Json

if TYPE_CHECKING:
    from ...config import ContextConfig
    from ...config.settings import Settings

_SERVER = re.compile(r"(\w+://)(?:.*@)?([\w.:,\[\]-]*)([^?#]*)(.*)", re.DOTALL)
_API_PATH = re.compile(r"(/(api|openai|anthropic|inference|v\d\w{0,6}))+/?")


def config(as_json: Json = False) -> None:
    """Show the settings and modes, without secrets.

    Loads AIRWING_AGENTS, for the tool groups that it registers. Connects to nothing.
    """
    from ...workers.registry import load_agents

    settings = read_settings()
    agents = load_agents(settings)
    values = {name: _masked(name, value) for name, value in settings.model_dump(exclude={"modes"}).items()}
    modes = {name: _masked(name, _mode(mode, settings)) for name, mode in settings.all_modes().items()}
    if as_json:
        return write_json({"settings": values, "agents": list(agents), "modes": modes})
    for name, value in values.items():
        for variable, text in _variables(f"AIRWING_{name}", value, nested=name in ("mcp", "providers", "webhooks")):
            say((f"{variable.upper()}={text}", "" if name in settings.model_fields_set else "dim"))
    say(("\nagents", "bold"), f"  {', '.join(agents)}")
    for name, mode in modes.items():
        say((f"\nmode {name}", "bold"), " (served by default)" if name in map(str.lower, settings.mode) else "")
        rows = {**mode, **mode["limits"], **{f"group {group}": tools for group, tools in mode["tools"].items()}}
        rows["working_tokens"] = mode["working_tokens"] or "the model's window"
        for field, value in rows.items():
            if field not in ("limits", "tools") and _text(value):
                say((f"  {field:<19} ", "dim"), _text(value, ", "))
    return None


def _mode(mode: "ContextConfig", settings: "Settings") -> dict[str, Any]:
    from ...records.usage import DEFAULT_MAX_STEPS
    from ...tools.groups import group_tools
    from ...tools.mcp.listing import prefix_of

    def tools(group: str) -> list[str]:
        if server := settings.mcp.get(group):
            return [prefix_of(group) + name for name in server.tools or ["*"]]
        return [tool.name for tool in group_tools(group)]

    return {
        "model": mode.model or settings.model,
        "working_tokens": min(filter(None, (mode.working_tokens, settings.context_window)), default=None),
        "limits": asdict(mode.limits) | {"max_steps": mode.limits.max_steps or DEFAULT_MAX_STEPS},
        "needs_approval": mode.needs_approval,
        "approval_seconds": mode.approval_seconds,
        "skills": mode.skills,
        "hooks": mode.hooks,
        "tools": {group: tools(group) for group in mode.tool_groups},
    }


def _masked(name: str, value: Any) -> Any:
    """A setting as JSON data, with secrets masked. A URL keeps its server, and a command its program."""
    from pydantic import SecretStr

    from ...records.secrets import MASK, redact

    if isinstance(value, dict):
        private = name in ("env", "headers")
        return {key: MASK if private else _masked(key, item) for key, item in cast("dict[str, Any]", value).items()}
    if isinstance(value, list | tuple):
        return [_masked(name, item) for item in cast("list[Any]", value)]
    if not isinstance(value, SecretStr):
        return value if isinstance(value, int | float | None) else redact(str(value))
    secret = value.get_secret_value().strip()
    if name == "command":
        program, *arguments = secret.split()
        return MASK if "=" in program else redact(program) + f" {MASK}" * bool(arguments)
    # Such an @ may end a password that was not encoded, or lie inside a secret that follows the server.
    ambiguous = re.search(r"[?#].*@" if name == "redis_url" else r"//.*[/?#].*@", secret, re.DOTALL)
    if not name.endswith("url") or ambiguous or not (url := _SERVER.fullmatch(secret)):
        return MASK
    scheme, server, path, query = url.groups()
    # Hosted MCP servers and some gateways carry their token in the path.
    if name != "redis_url" and path.strip("/") and not (name == "base_url" and _API_PATH.fullmatch(path)):
        path = f"/{MASK}"
    return redact(scheme + f"{MASK}@" * ("@" in secret) + server + path + f"?{MASK}" * bool(query))


def _variables(name: str, value: Any, *, nested: bool) -> Iterator[tuple[str, str]]:
    if nested and isinstance(value, dict):
        for key, item in cast("dict[str, Any]", value).items():
            yield from _variables(f"{name}__{key}", item, nested=True) if _text(item) else ()
    else:
        yield name, _text(value)


def _text(value: Any, separator: str = ",") -> str:
    if isinstance(value, list):
        return separator.join(cast("list[str]", value))
    if isinstance(value, dict):
        return json.dumps(value) if value else ""
    return "" if value is None else str(value).removesuffix(".0") if isinstance(value, float) else str(value)
