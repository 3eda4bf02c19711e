"""The manual covers what the programs offer, its examples are well formed, and its links work."""
import json
import re
import runpy
import subprocess

import pytest

from support.manual import PAGES, examples
from support.openapi import DESCRIPTION, OPERATIONS
from support.paths import BIN, ROOT

COMMAND = re.compile(r"(?:^|[|&(] ?|\$ )mayfly (?:--emulate )?([a-z]+)( [a-z]+)?([^|&#\n]*)",
                     re.MULTILINE)
HELP_TEXT = runpy.run_path(str(ROOT / "tools/package/help_text.py"))


def page_text(name):
    return (ROOT / "docs" / name).read_text()


def section(name, heading):
    return page_text(name).split(f"\n## {heading}\n")[1].partition("\n## ")[0]


def first_column(text):
    """The words in backquotes in the first column of each table."""
    cells = re.findall(r"^\| (.*?) \|", text, re.MULTILINE)
    return {word for cell in cells for word in re.findall(r"`([\w-]+)", cell)}


def helps(program):
    """The --help of a program, and of each of its commands."""
    path = BIN / program
    return list(HELP_TEXT["explore"](path, [], HELP_TEXT["ask"](path, [])).walk())


def flags_of(shown):
    return {name for option in shown.options for name in option.names} - {"-h", "--help"}


def test_the_tables_of_run_and_of_the_monitor_have_exactly_their_flags():
    run, = (each for each in helps("mayfly") if each.page == "mayfly-run")
    assert first_column(section("run.md", "Options") + section("run.md", "Limits")) == flags_of(run)
    monitor, = helps("mayfly-vmm")
    assert first_column(section("monitor.md", "Flags")) - {"none", "fd"} == flags_of(monitor)


def test_every_command_and_flag_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    words = set(re.findall(r"[\w-]+", manual))
    shown = helps("mayfly")
    assert len(shown) > 1
    for each in shown:
        assert flags_of(each) - words == set(), each.page
        assert re.search(rf"(mayfly |`){' '.join(each.words[1:])}\b", manual), each.page


def test_every_verdict_is_in_the_manual():
    table, = (ROOT / "tools/mayfly").rglob("result.c")
    verdicts = set(re.findall(r'\[VERDICT_\w+\] = \{"(\w+)"', table.read_text()))
    assert first_column(section("run.md", "Verdicts")) == verdicts


def test_every_described_field_of_a_result_is_in_the_manual():
    fields = set(DESCRIPTION["components"]["schemas"]["Result"]["properties"])
    assert fields - first_column(section("run.md", "The result")) == set()


def test_every_route_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    paths = {re.sub(r"{(\w+)}", lambda name: name[1].upper(), path) for _, path in OPERATIONS}
    assert paths - set(re.findall(r"`(?:GET|PUT|POST|DELETE) (/[\w./-]+)", manual)) == set()


@pytest.mark.parametrize("example", [each for each in examples("sh", "text")
                                     if COMMAND.search(each.values[0])])
def test_each_command_and_option_exists(mayfly, example):
    for command, word, rest in COMMAND.findall(example):
        shown = mayfly(command, "--help")
        if b"Commands:" in shown.stdout:
            shown = mayfly(command, word.strip(), "--help")
        assert shown.returncode == 0
        for option in re.findall(r" (--[a-z0-9-]+)", rest.partition(" -- ")[0]):
            assert re.search(rf"{option}\b(?!-)", shown.stdout.decode()), option


@pytest.mark.parametrize("example", examples("json"))
def test_json_is_json(example):
    while example := example.strip():
        value, end = json.JSONDecoder().raw_decode(example)
        assert isinstance(value, (dict, list))
        example = example[end:]


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for path, heading in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if heading:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert heading in anchors, f"{page.name}: {path}#{heading}"
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in readme] == []


def test_the_pages_that_the_code_names_exist():
    found = subprocess.run(["git", "grep", "-IohE", r"\bdocs/[a-z-]+\.md"], cwd=ROOT, text=True,
                           capture_output=True)
    if found.returncode > 1:
        pytest.skip("this tree is not a git checkout")
    named = set(found.stdout.split())
    assert named and [name for name in named if not (ROOT / name).exists()] == []
