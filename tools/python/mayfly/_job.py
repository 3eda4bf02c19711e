"""Turns Python values into a JSON job. Checking a job is left to Mayfly, which has the rules."""

import json
import os
from base64 import b64encode
from collections.abc import Mapping
from typing import Any

from mayfly._transport import Json

MERGED_KEYS = ("env", "files", "files_base64")
BINARY = (bytes, bytearray, memoryview)


def _spelling(key: str) -> str:
    """The same for all the ways in which a key may be written."""
    return key.lower().replace("_", "").replace("-", "")


def _given(values: Mapping[str, object]) -> Json:
    """`from_` stands for `from`, which Python reserves."""
    return {"from" if key == "from_" else key: value
            for key, value in values.items() if value is not None}


def _move_binary_files(job: Json) -> None:
    files = job.get("files")
    if not isinstance(files, Mapping):
        return
    job["files"] = {}
    for path, content in files.items():
        if isinstance(content, BINARY):
            encoded = {os.fspath(path): b64encode(content).decode()}
            job["files_base64"] = {**job.get("files_base64", {}), **encoded}
        else:
            job["files"][os.fspath(path)] = content


def make_job(values: Mapping[str, object], defaults: Mapping[str, object] = {}) -> Json:
    if not isinstance(values, Mapping):
        raise TypeError(f'a job is a mapping such as {{"code": ...}}, not {type(values).__name__}')
    job = _given(values)
    keys = {_spelling(key): key for key in job}
    for key, value in _given(defaults).items():
        own = keys.setdefault(_spelling(key), key)
        if own not in job:
            job[own] = value
        elif key in MERGED_KEYS and isinstance(value, Mapping) and isinstance(job[own], Mapping):
            job[own] = {**value, **job[own]}
    if "code" in keys and "lang" not in keys:
        job["lang"] = "python"
    if isinstance(job.get("stdin"), BINARY):
        job["stdin_base64"] = b64encode(job.pop("stdin")).decode()
    _move_binary_files(job)
    return job


def _plain(value: object) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, bytes):
        raise TypeError("bytes can only be `stdin` or a value of `files`: decode them")
    raise TypeError(f"a job is sent as JSON, which has no {type(value).__name__}")


def encode(job: Json) -> bytes:
    return json.dumps(job, default=_plain).encode()
