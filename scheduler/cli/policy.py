"""The options that say how pods are placed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from scheduler.cli.options import ConfigFile, PluginFiles
from scheduler.errors import InputError

if TYPE_CHECKING:
    from scheduler.framework.config import Config

Alone = Annotated[
    bool | None,
    Option(
        "--alone/--added",
        help="A policy's scorers replace the built-in ones, or join them.  "
        "[default: alone for the GPU policies and on a trace]",
    ),
]
TiesOption = Annotated[
    Literal["first", "first-by-seed", "random"] | None,
    Option(
        help="Of equal nodes: the first by name, the first in an order that the seed fixes, or "
        "any.  [default: as the scorers declare, or random]"
    ),
]
FeedFiles = Annotated[
    list[str] | None,
    Option(metavar="NAME=FILE", help="A CSV or JSON file with a feed's values. Repeatable."),
]


def feed_files(options: list[str] | None) -> dict[str, str]:
    files: dict[str, str] = {}
    for text in options or ():
        name, _, file = text.partition("=")
        if not name or not file:
            raise InputError(f"--feed {text}: expected NAME=FILE, such as load=load.csv")
        if files.setdefault(name, file) != file:
            raise InputError(f"--feed {name}: is given twice")
    return files


@dataclass(frozen=True)
class PolicyOptions:
    policy: Annotated[
        str | None,
        Option(metavar="P", help="A name or a file: the policy that `lab compare` measures."),
    ] = None
    alone: Alone = None
    ties: TiesOption = None
    config: ConfigFile = None
    plugin: PluginFiles = None

    def load(self, scheduler_name: str | None = None) -> "Config":
        from scheduler.loader.configuration import load_config
        from scheduler.loader.policy import Resolver

        plugins = self.plugin or ()
        if self.policy is not None:
            resolver = Resolver(self.config, plugins, self.alone, self.ties)
            return resolver.load(self.policy, scheduler_name)
        if self.alone is not None:
            raise InputError(f"{'--alone' if self.alone else '--added'} needs --policy")
        return load_config(self.config, plugins, scheduler_name, self.ties)


@dataclass(frozen=True)
class SimulatedPolicyOptions(PolicyOptions):
    feed: FeedFiles = None

    def load(self, scheduler_name: str | None = None) -> "Config":
        from scheduler.loader.series import read_feeds

        return super().load(scheduler_name).with_series(read_feeds(feed_files(self.feed)))
