"""Runs cells in IPython, for `display`, lines that begin with ! or %, and rich values."""
from __future__ import annotations

import contextlib
import os
import sys
import warnings

from mayfly_cells import ALLOW_AWAIT, EventLoop, needs_loop
from mayfly_displays import Figures

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def open_shell(figures: Figures, loop: EventLoop) -> Any:
    """Raises ImportError in an image that has no IPython."""
    import tempfile
    from importlib import import_module
    shell_class: Any = import_module("IPython.core.interactiveshell").InteractiveShell
    config = import_module("traitlets.config").Config()
    config.HistoryManager.enabled = False
    shell = shell_class.instance(
        config=config, user_module=sys.modules["__main__"],
        ipython_dir=tempfile.mkdtemp(prefix=".ipython-"), loop_runner=loop)

    def publish(data: dict[str, object], *_: object, **__: object) -> None:
        figures.displays.show(data)

    def do_nothing(*_: object, **__: object) -> None:
        pass

    awaits = shell.should_run_async

    def should_run_async(cell: str, **more: Any) -> bool:
        with contextlib.suppress(SyntaxError, ValueError):
            code = compile(more.get("transformed_cell") or cell, "", "exec", ALLOW_AWAIT)
            if needs_loop(code.co_names):
                return True
        return bool(awaits(cell, **more))

    shell.should_run_async = should_run_async
    shell.display_pub.publish = publish
    shell.display_pub.clear_output = shell.displayhook.write_output_prompt = do_nothing
    shell.displayhook.write_format_data = lambda data, *_: figures.displays.show(data, True)
    shell.display_formatter.active_types = shell.display_formatter.format_types
    shell.display_formatter.formatters["image/png"].for_type_by_name(
        "matplotlib.figure", "Figure", lambda figure: figures.picture_of(figure).get("image/png"))
    # Figures are shown already, so `%matplotlib inline` has nothing to do.
    shell.enable_matplotlib = lambda gui=None: (gui or "inline", "inline")
    shell.system = shell.system_raw
    shell.ask_exit = sys.exit
    # The caller reports a cell's exception, in the same way as without IPython.
    shell.showtraceback = shell.showsyntaxerror = shell.showindentationerror = do_nothing
    warnings.filterwarnings("ignore", "To exit: use")
    return shell


class IPythonCells:
    def __init__(self, figures: Figures, loop: EventLoop) -> None:
        self.shell = open_shell(figures, loop)
        self.folder = os.path.dirname(sys.modules["IPython"].__file__ or "")

    def run(self, source: str, label: str, as_script: bool) -> None:
        self.shell.compile.get_code_name = lambda *_: label
        self.shell.run_cell(source, store_history=True).raise_error()
