"""The options that choose jobs, which `airwing jobs` and `airwing replay` share."""

from typing import Annotated

from typer import Option

from .fields import fields_option
from .periods import time_option


def filter_option(what: str) -> object:
    return Option(metavar="NAME", help=f"Only jobs of this {what}.")


AgentFilter = Annotated[str | None, filter_option("agent")]
ModeFilter = Annotated[str | None, filter_option("mode")]
SessionFilter = Annotated[str | None, filter_option("session")]
GroupFilter = Annotated[str | None, filter_option("group")]
SinceFilter = Annotated[str | None, time_option("Only jobs created from this time:")]
UntilFilter = Annotated[str | None, time_option("Only jobs created before this time:")]
TextFilter = Annotated[
    str | None, Option("--text", metavar="TEXT", help="Only jobs whose title has this text, in any case.")
]
MetadataFilter = Annotated[list[str] | None, fields_option("--metadata", "Only jobs with this metadata.")]
