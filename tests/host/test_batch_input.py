"""What `mayfly batch` makes of its input."""
import bz2
import gzip
import json
import lzma
from subprocess import PIPE

import pytest

from support.batches import by_line, jsonl, sh
from support.command import MIB, complaint
from support.host import peak_memory

JOBS = [sh("cat", id="a", stdin="é😀\0]}\"\\"), sh("exit 3")]
EXPECTED = [("a", "ok", "é😀\0]}\"\\"), ("2", "failed", "")]
CLEAN = jsonl(JOBS)
GOOD = jsonl([sh("")])
BOM = b"\xef\xbb\xbf"

FORMS = {
    "windows": BOM + CLEAN.replace(b"\n", b"\r\n") + b"\r\n \r\n",
    "joined": b"".join(BOM + jsonl([job]) for job in JOBS),
    "no final newline": CLEAN[:-1],
    "utf-16": CLEAN.decode().encode("utf-16"),
    "utf-16-be with no mark": CLEAN.decode().encode("utf-16-be"),
    "utf-16-le with no mark": CLEAN.decode().encode("utf-16-le"),
    "gzip in two members": gzip.compress(CLEAN[:9]) + gzip.compress(CLEAN[9:]),
    "array": json.dumps(JOBS).encode(),
    "pretty array in utf-16 in gzip": gzip.compress(json.dumps(JOBS, indent=2).encode("utf-16")),
    "pretty objects": "".join(json.dumps(job, indent=2) + "\n" for job in JOBS).encode(),
}


@pytest.fixture
def mayfly(mayfly):
    return mayfly.using(MAYFLY_ISOLATION="container")


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_results(mayfly, tmp_path, form):
    (tmp_path / "jobs").write_bytes(FORMS[form])
    done = mayfly("batch", "jobs")
    assert (done.returncode, by_line(done.stdout, "id", "verdict", "stdout")) == (0, EXPECTED)


def test_characters_survive_the_edges_of_reads(mayfly, tmp_path):
    text = "😀é" * 100_000
    (tmp_path / "jobs").write_bytes(jsonl([sh("", meta=text)]).decode().encode("utf-16"))
    assert by_line(mayfly("batch", "jobs").stdout, "meta") == [text]


@pytest.mark.parametrize("text", [b"", b"\n", BOM, b" [ ]\n", gzip.compress(b"", mtime=0)])
def test_no_jobs_is_no_failure(mayfly, text):
    done = mayfly("batch", "-", input=text)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"mayfly: 0 jobs\n")


@pytest.mark.parametrize("first", [b"[1, 2]", b"[]", b"{", b"[" * 100_000, b'{"code": "\xff"}',
                                   b'{"meta": ' + b"[" * 100_000, b"# caf\xe9", b'{"a": "\0"}'],
                         ids=range(8))
def test_a_bad_first_line_spares_the_others(mayfly, first):
    done = mayfly("batch", "-", input=first + b"\n\n" + GOOD)
    assert by_line(done.stdout, "line", "id", "verdict") == [(1, "1", "invalid"), (3, "3", "ok")]
    assert by_line(done.stdout, "message")[0].startswith("line 1: ")
    assert done.returncode == 1 and b"2 jobs: 1 ok, 1 invalid" in done.stderr


@pytest.mark.parametrize("rest", [b", 7]", b"", b', {"code": "'])
def test_a_bad_or_missing_end_of_an_array_is_invalid(mayfly, rest):
    done = mayfly("batch", "-", input=b"[" + GOOD + rest)
    assert by_line(done.stdout, "verdict") == ["ok", "invalid"] and b"item 2: " in done.stderr


def test_a_duplicate_id_is_named(mayfly):
    done = mayfly("batch", "-", input=jsonl([sh("", id=7), sh("", id="7")]))
    assert by_line(done.stdout, "verdict") == ["ok", "invalid"]
    assert b'line 2: duplicate id "7", first used by line 1' in done.stderr


def test_a_huge_line_is_skipped_and_not_held(mayfly):
    batch = mayfly.popen("batch", "-", stdin=PIPE)
    for _ in range(200):
        batch.stdin.write(b"x" * MIB)
    batch.stdin.write(b"\n" + GOOD)
    batch.stdin.flush()
    results = batch.stdout.readline() + batch.stdout.readline()
    assert by_line(results, "message") == ["line 1: the job is larger than 64 MiB", None]
    assert peak_memory(batch.pid) < 100 * MIB


@pytest.mark.parametrize("text, words", [(gzip.compress(CLEAN)[:-9], "cut short"),
                                         (b"\x1f\x8b" + CLEAN, "damaged"),
                                         (lzma.compress(CLEAN), "binary data"),
                                         (bz2.compress(CLEAN), "binary data"),
                                         (CLEAN.decode().encode("utf-32"), "binary data"),
                                         (b"PAR1\x15\x00", "binary data")], ids=range(6))
def test_a_file_that_cannot_be_read_is_refused_whole(mayfly, tmp_path, text, words):
    (tmp_path / "jobs").write_bytes(text)
    assert words in complaint(mayfly("batch", "jobs"))


def test_a_stream_that_breaks_keeps_its_whole_jobs(mayfly):
    done = mayfly("batch", "-", input=gzip.compress(CLEAN)[:-4])
    assert by_line(done.stdout, "id", "verdict", "stdout") == EXPECTED
    assert done.returncode == 1 and b"cut short" in done.stderr


@pytest.mark.parametrize("arguments, words", [
    ([], "give one file"), (["a", "b"], "-o names"), (["missing"], "cannot read missing"),
    (["."], "is a folder"), (["-", "-j", "0"], "--jobs"), (["-", "--resume"], "name it with -o"),
    (["-", "--resume", "--overwrite"], "not both"), (["-", "-o", "no/where"], "cannot write"),
    (["-", "-t"], "--tty: not for a batch"), (["-", "-c", "1"], "--code: not for a batch"),
    (["-", "--out", "x"], "--out: not for a batch"), (["-", "-p", "1:1"], "--publish: not for"),
])
def test_mistakes_get_one_line(mayfly, arguments, words):
    assert words in complaint(mayfly("batch", arguments))


def test_a_bare_nul_does_not_reach_the_results(mayfly):
    done = mayfly("batch", "-", input=b'{"command": ["true"], "meta": [1\0]}\n')
    assert json.loads(done.stdout)["verdict"] == "invalid"
