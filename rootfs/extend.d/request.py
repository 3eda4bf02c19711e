"""What tools/mayfly/fronts/image/build.c asks for."""

from dataclasses import dataclass


class BuildError(Exception):
    """The text is one line, which names the cause and the cure."""


@dataclass(frozen=True)
class Request:
    base: str
    base_folder: str
    env: list[str]  # the base's, as NAME=VALUE
    apt: list[str]
    pip: list[str]
    npm: list[str]
    requirements: list[str]
    find_links: list[str]
    preload: list[str]
    allow_source: bool
    dockerfile: str
    context: str
    build_args: list[str]
    target: str
    network: bool
    timeout: float
    memory: int
    disk: int
    verbose: bool
    reason_fd: int  # for the text of a BuildError
    user_namespace: int  # a descriptor, or -1 if the caller has no range of ids
    root_id: int  # the host's id for its root
    has_cgroup: bool

    @property
    def variables(self) -> dict[str, str]:
        return {name: value for name, _, value in (entry.partition("=") for entry in self.env)}
