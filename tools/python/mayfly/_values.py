"""What the calls on a sandbox's files and processes return."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple


@dataclass(frozen=True, kw_only=True)
class FileInfo:
    """`type` is "file", "folder", "link" or "other", and `target` is where a link leads."""

    name: str
    path: str
    type: str
    size: int
    mode: int
    owner: str
    group: str
    modified: datetime
    target: str | None

    @classmethod
    def from_json(cls, json: dict[str, Any]) -> FileInfo:
        return cls(name=json["name"], path=json["path"], type=json["type"], size=json["size"],
                   mode=int(json["mode"], 8), owner=json["owner"], group=json["group"],
                   modified=datetime.fromisoformat(json["modified"].replace("Z", "+00:00")),
                   target=json["target"])

    @property
    def is_dir(self) -> bool:
        return self.type == "folder"


class Change(NamedTuple):
    """`path` is relative to the folder that is watched."""

    change: str
    path: str


class Output(str):
    """Text of a process: its stdout and then its stderr, which are also here apart.

    `truncated` says that some which came before is no longer kept.
    """

    stdout: str
    stderr: str
    truncated: bool

    @classmethod
    def of(cls, stdout: str = "", stderr: str = "", truncated: bool = False) -> Output:
        output = cls(stdout + stderr)
        output.stdout, output.stderr, output.truncated = stdout, stderr, truncated
        return output
