"""Run untrusted code in a fresh microVM for each job.

    >>> mayfly.run("print(6 * 7)", timeout=5).stdout
    '42\\n'

`mayfly.aio` has the same calls for asyncio.
"""

from mayfly._calls import run, run_many
from mayfly._result import CellError, Error, Port, Result
from mayfly._sandbox import Process, Sandbox
from mayfly._values import Change, FileInfo, Output

__all__ = ["CellError", "Change", "Error", "FileInfo", "Output", "Port", "Process", "Result",
           "Sandbox", "run", "run_many"]
__version__ = "0.2.0"
