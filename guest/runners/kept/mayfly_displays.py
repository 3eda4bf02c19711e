"""What a cell shows apart from its streams: values, pictures and its exception."""
from __future__ import annotations

import binascii
import contextlib
import functools
import importlib.util
import io
import os
import struct
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any, Mapping

OUT_FOLDER = "/job/out"
PYPLOT = "matplotlib.pyplot"
PART_HEAD = struct.Struct("<12sI")  # struct cell_part, in guest/protocol/lasting.h
TEXT_PARTS = {"text/plain": "text", "text/html": "html", "text/markdown": "markdown",
              "image/svg+xml": "svg", "text/latex": "latex", "application/json": "json",
              "application/javascript": "javascript"}
BINARY_PARTS = {"image/png": "png", "image/jpeg": "jpeg", "application/pdf": "pdf"}
SAVED_PARTS = ("png", "jpeg")


def encode_part(name: str, content: object) -> bytes:
    if isinstance(content, bytes):
        return content
    if name in BINARY_PARTS.values():
        return binascii.a2b_base64(str(content))
    if name == "json":
        import json
        content = json.dumps(content, default=str)
    return str(content).encode(errors="backslashreplace")


class Displays:
    """Writes the parts that tools/mayfly/job/cell.h describes."""

    def __init__(self) -> None:
        self.fd = -1
        self.quiet = False
        self.saved_count = 0

    def begin_call(self, fd: int, quiet: bool) -> None:
        if self.fd >= 0:
            with contextlib.suppress(OSError):
                os.close(self.fd)
        self.fd, self.quiet = fd, quiet

    def write(self, **parts: object) -> None:
        encoded = {name: encode_part(name, content) for name, content in parts.items()}
        with contextlib.suppress(OSError), open(self.fd, "wb", closefd=False) as file:
            file.write(b"".join(PART_HEAD.pack(name.encode(), len(data)) + data
                                for name, data in encoded.items()))

    def save(self, picture: bytes, extension: str) -> None:
        os.makedirs(OUT_FOLDER, exist_ok=True)
        while True:
            self.saved_count += 1
            with contextlib.suppress(FileExistsError):
                with open(f"{OUT_FOLDER}/figure-{self.saved_count}.{extension}", "xb") as file:
                    file.write(picture)
                return

    def show(self, bundle: Mapping[str, object], is_value: bool = False, echo: bool = True) -> None:
        """`bundle` has one thing in several forms, by media type."""
        parts = {name: encode_part(name, bundle[kind])
                 for kind, name in {**TEXT_PARTS, **BINARY_PARTS}.items() if kind in bundle}
        self.write(**{"value" if is_value else "display": b"", **parts})
        if self.quiet:
            return
        if echo and "text/plain" in bundle:
            print(bundle["text/plain"])
        for name in [name for name in SAVED_PARTS if name in parts][:1]:
            self.save(parts[name], name)


class Figures:
    """Shows what matplotlib would. As an import hook, it meets pyplot when the user does."""

    def __init__(self, displays: Displays) -> None:
        self.displays = displays
        self.skips_saved = False

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != PYPLOT:
            return None
        sys.meta_path.remove(self)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            sys.meta_path.insert(0, self)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_adapt(module: Any) -> None:
                load(module)
                if module.__name__ == PYPLOT:
                    module.show = lambda *_, **__: self.show_all()
                    module.Figure.show = lambda figure, *_, **__: self.show(figure)
                    self.notice_saving(module.Figure)

            setattr(spec.loader, "exec_module", load_and_adapt)
        return spec

    def notice_saving(self, figure_class: Any) -> None:
        save = figure_class.savefig

        def savefig(figure: Any, fname: Any, *more: Any, **options: Any) -> Any:
            outcome = save(figure, fname, *more, **options)
            if self.skips_saved and isinstance(fname, (str, os.PathLike)):
                path = os.path.abspath(fname)
                figure._mayfly_is_saved = (path.startswith(OUT_FOLDER + "/")
                                           and not path.endswith((".pdf", ".svg", ".eps")))
            return outcome

        figure_class.savefig = functools.wraps(save)(savefig)

    def picture_of(self, value: object) -> dict[str, object]:
        """Closes the value if it is a figure, and gives that as a bundle."""
        figure: Any = value
        if not isinstance(value, getattr(sys.modules.get("matplotlib.figure"), "Figure", ())):
            return {}
        picture = io.BytesIO()
        try:
            if vars(figure).pop("_mayfly_is_saved", False):
                return {}
            figure.savefig(picture, format="png", bbox_inches="tight")
        finally:
            # Even one that cannot be drawn, or it would fail every later call.
            if PYPLOT in sys.modules:
                sys.modules[PYPLOT].close(figure)
        return {"image/png": picture.getvalue()}

    def show(self, figure: object) -> None:
        picture = self.picture_of(figure)
        if picture:
            self.displays.show({"text/plain": repr(figure), **picture}, echo=False)

    def show_all(self) -> None:
        pyplot = sys.modules.get(PYPLOT)
        if pyplot:
            for number in pyplot.get_fignums():
                self.show(pyplot.figure(number))
