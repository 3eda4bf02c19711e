"""What a cell returns, its contexts, and IPython. test_keep.py has the interpreter itself."""
import base64

import pytest

from support.command import complaint
from support.marks import slow_in_rig
from support.sandbox import create  # noqa: F401

pytestmark = pytest.mark.every_level


def test_await_fields_and_contexts(create):  # noqa: F811
    box = create()

    def cell(code, *options):
        return box.result("--keep", options, "-c", code)

    cell("import asyncio; task = asyncio.ensure_future(asyncio.sleep(0, 7)); await task").expect(
        "ok", stdout="7\n", value="7", exception=None, execution_count=1)
    cell("asyncio.run(asyncio.sleep(0, 8))", "--no-echo").expect("ok", stdout="", value="8")
    cell("later = asyncio.create_task(asyncio.sleep(0, 9))").expect("ok")
    cell("await later").expect("ok", value="9")
    raised = cell("1 / 0").expect("failed", value=None)["exception"]
    assert (raised["name"], raised["message"]) == ("ZeroDivisionError", "division by zero")
    assert "1 / 0" in raised["traceback"]

    cell("mine = 1; 'task' in dir()", "--context", "other").expect("ok", value="False")
    assert [each["name"] for each in box.json("contexts")] == ["default", "other"]
    box("contexts", "restart", "other")
    cell("'mine' in dir()", "--context", "other").expect("ok", value="False")
    box("contexts", "rm", "other")
    assert "other" in complaint(box.mayfly("contexts", box.id, "rm", "other"))
    cell("task.result()").expect("ok", value="7")
    assert "no IPython" in cell("1", "--ipython", "--context", "new")["stderr"]


@slow_in_rig  # where test_e2b.py runs IPython
def test_ipython_runs_the_cells_of_the_data_image(create):  # noqa: F811
    box = create("--image", "data", "--memory", "512M")
    result = box.result("--keep", "-c", """
%env WHO=me
!echo hello $WHO
from IPython.display import HTML
display(HTML("<b>x</b>"))
type("Picture", (), {"_repr_png_": lambda self: b"\\x89PNG"})()""").expect("ok")
    assert "hello me" in result["stdout"]
    shown, value = result["displays"]
    png = base64.b64encode(b"\x89PNG").decode()
    assert (shown["html"], value["is_value"], value["png"]) == ("<b>x</b>", True, png)
    assert result["files_base64"] == {"figure-1.png": png}
    box.result("--keep", "-c", "import asyncio; t = asyncio.create_task(asyncio.sleep(0, 9))")
    box.result("--keep", "-c", "await t").expect("ok", value="9")
