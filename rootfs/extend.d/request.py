"""What tools/mayfly/fronts/image/build.c asks for."""

from dataclasses import dataclass


class BuildError(Exception):
    """The text is one line, which names the cause and the cure."""


@dataclass(frozen=True)
class Request:
    base: str
    base_tar: str
    env: list[str]  # the base's, as NAME=VALUE
    apt: list[str]
    pip: list[str]
    requirements: list[str]
    find_links: list[str]
    preload: list[str]
    allow_source: bool
    verbose: bool

    @property
    def variables(self) -> dict[str, str]:
        return {name: value for name, _, value in (entry.partition("=") for entry in self.env)}
