"""Run untrusted code in a fresh microVM for each job.

    >>> mayfly.run("print(6 * 7)", timeout=5).stdout
    '42\\n'

`mayfly.aio` has the same calls for asyncio.
"""

from mayfly._calls import Sandbox, run, run_many
from mayfly._result import Error, Port, Result

__all__ = ["Error", "Port", "Result", "Sandbox", "run", "run_many"]
__version__ = "0.1.0"
