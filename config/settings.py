"""Settings, from `AIRWING_*` variables and from `.env`."""

from __future__ import annotations

import os
import re
import shlex
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from dotenv import dotenv_values
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict, SettingsError

from ..records import AirwingError, ConfigError, JobStatus
from ..records.bounds import MAX_SECONDS
from ..records.errors import unknown
from ..records.secrets import MASK, MIN_SECRET_CHARS, redact
from .modes import MIN_WINDOW_TOKENS, PRESETS, SLUG, ContextConfig, override, split_list
from .webhooks import MAX_WEBHOOKS, Secrets, Statuses, Tenant, Url

PREFIX = "AIRWING_"
BUILT_IN_PROVIDERS = (
    "openai",
    "openai-chat",
    "anthropic",
    "gemini",
    "ollama",
    "openrouter",
    "azure",
    "bedrock",
    "vertex",
)
URL_RULE = "a URL such as http://localhost:8080, with no password"
_NAME_RULE = "a letter and up to 31 letters, digits, '_' and '-'"

WireProtocol = Literal["chat", "responses", "messages"]

Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(split_list)]
Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def _blank_is_none(value: object) -> object:
    return None if value == "" else value


BlankIsNone = BeforeValidator(_blank_is_none)


def _flag_or_names(value: object) -> tuple[str, ...]:
    """Names, where a true flag stands for all of them (`*`) and a false one for none."""
    try:
        return ("*",) if TypeAdapter(bool).validate_python(value.strip() if isinstance(value, str) else value) else ()
    except ValidationError:
        if not isinstance(value, str | list | tuple):
            raise ValueError("it must be true, false or the names of tools") from None
        return split_list(value)


class _Section(BaseModel):
    """The base of nested settings, which refuse unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class ModeSettings(_Section):
    """The overrides of one mode, from `AIRWING_MODES__<NAME>__*`."""

    tool_groups: Names = ()
    working_tokens: Annotated[int | None, BlankIsNone] = None
    model: Annotated[str | None, BlankIsNone] = None
    needs_approval: Names = ()
    skills: Names = ()
    hooks: Names = ()
    approval_seconds: Annotated[Seconds | None, BlankIsNone] = None
    max_steps: Annotated[int | None, BlankIsNone] = None
    max_tokens: Annotated[int | None, BlankIsNone] = None
    max_cost: Annotated[float | None, BlankIsNone] = None
    max_seconds: Annotated[float | None, BlankIsNone] = None


class Price(_Section):
    """US dollars per million tokens. Cached input costs as much as other input unless it is given."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None
    cache_write: Dollars | None = None


class RateLimit(_Section):
    """One model's rate limits, shared by all workers."""

    requests_per_minute: Positive | None = None
    tokens_per_minute: Positive | None = None


class McpSettings(_Section):
    """One MCP server: a `command` that speaks over stdio, or the `url` of a streamable HTTP endpoint."""

    command: Annotated[SecretStr | None, BlankIsNone] = None
    env: dict[str, SecretStr] = {}
    url: Annotated[SecretStr | None, BlankIsNone] = None
    headers: dict[str, SecretStr] = {}
    timeout: Positive = 60
    start_timeout: Positive = 30
    tools: Names = ()
    idempotent: Names = ()
    polls: Names = ()
    read_only: Names = ()
    deferred: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_flag_or_names)] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.argv) == bool(self.url):
            raise ValueError("set either COMMAND or URL")
        if self.env if self.url else self.headers:
            raise ValueError("ENV goes with COMMAND, and HEADERS with URL")
        if self.url and not re.match(r"https?://[^\s/]", self.url.get_secret_value()):
            raise ValueError("URL must begin with http:// or https://")
        for name, value in self.headers.items():
            if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not re.fullmatch(r"[ -~]*", value.get_secret_value()):
                raise ValueError("a header's name and value must each be one line of ASCII")
        return self

    @property
    def argv(self) -> list[str]:
        return shlex.split(self.command.get_secret_value()) if self.command else []

    @property
    def variables(self) -> dict[str, str]:
        """The server's environment. Settings lose the case of a name, so a lower-case one is also set in capitals."""
        given = {name: value.get_secret_value() for name, value in self.env.items()}
        return {name.upper(): value for name, value in given.items() if name.islower()} | given

    def mask(self, text: str) -> str:
        values = [value.get_secret_value() for value in (self.url, *self.env.values(), *self.headers.values()) if value]
        for secret in (*values, *(value.rpartition(" ")[2] for value in values)):  # also a token without its "Bearer"
            text = text.replace(secret, MASK) if len(secret) >= MIN_SECRET_CHARS else text
        return redact(text)


def _lower_case_names(what: str, reserved: tuple[str, ...] = ()) -> AfterValidator:
    """Validates the keys of a section. They become part of the names of models, tool groups and tools."""

    def validate(sections: dict[str, Any]) -> dict[str, Any]:
        for name in sections:
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,31}", name):
                raise ValueError(f"a {what}'s name is {_NAME_RULE}, not {name!r:.60}")
            if name.lower() in reserved:
                raise ValueError(f"{name.lower()!r} is built in. Give your endpoint another name")
        return {name.lower(): section for name, section in sections.items()}

    return AfterValidator(validate)


def is_http_url(url: str) -> bool:
    """Whether this can be the address of a model's server."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        return False
    return bool(valid) and url.isprintable() and " " not in parts.netloc


def _base_url(given: SecretStr) -> SecretStr:
    if not is_http_url(url := given.get_secret_value().strip()):
        raise ValueError(f"it must be {URL_RULE}")
    return SecretStr(url)


def _api_key(given: SecretStr) -> SecretStr:
    key = given.get_secret_value().strip()  # a key read from a file often ends in a newline
    if not (key.isascii() and key.isprintable()):
        raise ValueError("it must be one line of ASCII. Check it for stray characters")
    return SecretStr(key)


def _origins(given: tuple[str, ...]) -> tuple[str, ...]:
    """As a browser writes them in `Origin`, since any other spelling would never match."""
    origins = tuple(re.sub(r"^(http:.*):80$|^(https:.*):443$", r"\1\2", each.lower().rstrip("/")) for each in given)
    if not all(re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:\d+)?", each) for each in origins):
        raise ValueError("each must be * or an origin such as https://app.example.com, with no path or wildcard")
    return origins


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


class ProviderSettings(_Section):
    """A named endpoint: a server whose models are written `name:MODEL`."""

    protocol: Annotated[WireProtocol, BeforeValidator(_lower)]
    base_url: Annotated[SecretStr, AfterValidator(_base_url)]
    """Secret, since some gateways carry a token in the path or the query."""
    api_key: Annotated[Annotated[SecretStr, AfterValidator(_api_key)] | None, BlankIsNone] = None

    def __hash__(self) -> int:  # pydantic adds one to a frozen model, but type checkers do not see it
        return hash((self.protocol, self.base_url, self.api_key))


class WebhookSettings(_Section):
    """One endpoint that workers post status changes to."""

    url: Url
    secret: Secrets
    statuses: Statuses = tuple(JobStatus)
    tenant: Tenant = None
    concurrency: Annotated[int, Field(ge=1, le=100)] = 32
    timeout: Annotated[float, Field(gt=0, le=120)] = 15
    backoff_seconds: Annotated[float, Field(ge=0.01, le=3_600)] = 2
    give_up_seconds: Annotated[float, Field(ge=0, le=7 * 86_400)] = 86_400


class Settings(BaseSettings):
    """All `AIRWING_*` settings. docs/reference/settings.md describes each."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        env_nested_delimiter="__",
        env_file=".env",
        env_file_encoding="utf-8-sig",
        extra="ignore",
        frozen=True,
        hide_input_in_errors=True,
    )

    redis_url: Annotated[SecretStr | None, BlankIsNone] = None
    namespace: Annotated[str, Field(pattern=SLUG)] = "airwing"
    wait_replicas: Annotated[int, Field(ge=0, le=16)] = 0
    data_dir: Path = Path(".airwing")
    retention_seconds: Seconds = 30 * 86_400

    model: Annotated[str | None, BlankIsNone] = None
    fallback_model: Annotated[str | None, BlankIsNone] = None
    embedding_model: Annotated[str | None, BlankIsNone] = None
    context_window: Annotated[Annotated[int, Field(ge=MIN_WINDOW_TOKENS)] | None, BlankIsNone] = None
    model_timeout_seconds: Positive = 300
    model_retry_seconds: Seconds = 600
    providers: Annotated[
        dict[str, ProviderSettings], _lower_case_names("provider", (*BUILT_IN_PROVIDERS, "offline"))
    ] = {}
    max_images: dict[str, Annotated[int, Field(ge=0, le=100)]] = {}
    prices: dict[str, Price] = {}
    rate_limits: dict[str, RateLimit] = {}

    mode: Names = ("copilot",)
    modes: dict[str, ModeSettings] = {}
    agents: Names = ()
    mcp: Annotated[dict[str, McpSettings], _lower_case_names("server")] = {}
    webhooks: Annotated[dict[str, WebhookSettings], Field(max_length=MAX_WEBHOOKS), _lower_case_names("webhook")] = {}
    concurrency: Annotated[int, Field(ge=1, le=10_000)] = 32
    lease_seconds: Annotated[float, Field(ge=1, le=3_600)] = 15
    drain_seconds: Seconds = 25
    defer_seconds: Seconds = 60
    stall_seconds: Annotated[float, Field(ge=1, le=86_400)] = 60
    max_attempts: Annotated[int, Field(ge=1, le=1_000)] = 5
    log_format: Literal["text", "json"] = "text"

    sandbox: Annotated[str, BeforeValidator(lambda name: name or "bubblewrap")] = "bubblewrap"
    sandbox_concurrency: Annotated[int, Field(ge=1, le=10_000)] = 4
    sandbox_max_seconds: Annotated[float, Field(ge=1, le=86_400)] = 600
    sandbox_memory_mb: Annotated[int, Field(ge=16, le=1 << 22)] = 2_048
    sandbox_processes: Annotated[int, Field(ge=8, le=32_768)] = 128
    sandbox_disk_mb: Annotated[int, Field(ge=1, le=1 << 20)] = 512
    sandbox_output_kb: Annotated[int, Field(ge=1, le=16_384)] = 256

    api_keys: Annotated[tuple[SecretStr, ...], NoDecode, BeforeValidator(split_list)] = ()
    cors_origins: Annotated[Names, AfterValidator(_origins)] = ()

    database_url: Annotated[SecretStr | None, BlankIsNone] = None
    archive_after_seconds: Seconds = 3_600
    blob_url: Annotated[SecretStr | None, BlankIsNone] = None

    session_store: Annotated[str | None, BlankIsNone] = None
    blob_store: Annotated[str | None, BlankIsNone] = None
    note_store: Annotated[str | None, BlankIsNone] = None
    document_store: Annotated[str | None, BlankIsNone] = None

    @property
    def default_mode(self) -> str:
        return self.mode[0].lower() if self.mode else "copilot"

    def all_modes(self) -> dict[str, ContextConfig]:
        """The presets with their overrides, and the modes that the environment adds."""
        modes = dict(PRESETS)
        for name, given in self.modes.items():
            name, changes = name.lower(), given.model_dump(exclude_unset=True)
            where = f"{PREFIX}MODES__{name.upper()}"
            if not re.match(SLUG, name):
                raise ConfigError(f"{where}: a mode's name is up to 64 letters, digits, '_', '.' and '-'.")
            if name not in PRESETS and "tool_groups" not in changes:
                raise ConfigError(f"{unknown('mode', name, PRESETS)} To make a new mode, set {where}__TOOL_GROUPS.")
            try:
                modes[name] = override(ContextConfig(mode=name), changes)
            except AirwingError as error:
                raise ConfigError(f"{where}: {error}") from None
        return modes

    def mode_config(self, name: str | None = None) -> ContextConfig:
        modes, name = self.all_modes(), (name or self.default_mode).lower()
        if name not in modes:
            raise ConfigError(unknown("mode", name, modes))
        return modes[name]


def load_settings(**overrides: Any) -> Settings:
    """Read the settings as they are now. Keywords that are not None win over the environment."""
    variables = tuple((name, os.environ.get(name)) for name in list(os.environ) if name.upper().startswith(PREFIX))
    # A .env file can refer to any variable, so the cache is bypassed when there is one.
    parse = _parse.__wrapped__ if Path(".env").exists() else _parse
    return parse(variables, **{name: value for name, value in overrides.items() if value is not None})


@lru_cache(maxsize=64)
def _parse(_variables: object, **overrides: Any) -> Settings:
    """Cached by the variables that it reads: parsing takes milliseconds, and a client may be made per request."""
    try:
        return Settings(**overrides)
    except ValidationError as error:
        # A misspelt field is also a missing one, and the misspelling is the cause.
        problem = min(error.errors(include_input=False), key=lambda problem: problem["type"] == "missing")
        path = [str(part) for part in problem["loc"]]
        where = PREFIX + "__".join(path).upper()
        if problem["type"] == "extra_forbidden":
            raise ConfigError(f"{where}: {unknown('field', path[-1], _SECTIONS[path[0]].model_fields)}") from None
        if problem["type"] == "missing" and path[0] == "providers":
            needs = "PROTOCOL (chat, responses or messages) and BASE_URL"
            raise ConfigError(f"{where} is not set. A named endpoint needs {needs}.") from None
        if problem["type"] == "missing" and path[0] == "webhooks":
            raise ConfigError(f"{where} is not set. A webhook needs URL and SECRET.") from None
        if problem["type"] == "model_type" and path[0] == "webhooks":
            raise ConfigError(f"{where} lacks a name or a field. Write {PREFIX}WEBHOOKS__<NAME>__URL.") from None
        raise ConfigError(f"{where} is not valid: {problem['msg'].removeprefix('Value error, ')}.") from None
    except SettingsError as error:
        name = re.search(r'field "(\w+)"', str(error))
        raise ConfigError(f"{PREFIX}{name[1].upper() if name else '*'} is not valid JSON.") from None
    except UnicodeDecodeError:
        raise ConfigError("The file .env is not UTF-8. Save it as UTF-8.") from None


_SECTIONS: dict[str, type[_Section]] = {
    "modes": ModeSettings,
    "providers": ProviderSettings,
    "prices": Price,
    "rate_limits": RateLimit,
    "mcp": McpSettings,
    "webhooks": WebhookSettings,
}


def check_spelling() -> None:
    """Refuse a misspelt setting. Other unknown variables pass, since Kubernetes adds some named after a service."""
    for variable in {*os.environ, *dotenv_values(".env", encoding="utf-8-sig")}:
        name = variable.upper().removeprefix(PREFIX).split("__")[0].lower()
        if not variable.upper().startswith(PREFIX):
            continue
        if name == "mode" and "__" in variable:
            raise ConfigError(f"Unknown setting {variable}. Per-mode settings begin with {PREFIX}MODES__.")
        if name not in Settings.model_fields and (near := get_close_matches(name, Settings.model_fields, 1, 0.8)):
            raise ConfigError(f"Unknown setting {variable}. Did you mean {PREFIX}{near[0].upper()}?")
