"""Runs jobs that are judged, which are Python unless they say otherwise."""
import json

from support.shapes import SMALL


def judge(mayfly, *jobs, shape=SMALL):
    lines = "".join(json.dumps({"lang": "python", **job}) + "\n" for job in jobs)
    done = mayfly("batch", "-", "-j", 1, shape, input=lines.encode())
    return sorted(map(json.loads, done.stdout.splitlines()), key=lambda result: result["line"])


def verdicts(results):
    return [result["verdict"] for result in results]


def cases(*pairs):
    return [{"stdin": given, "expected_stdout": expected} for given, expected in pairs]
