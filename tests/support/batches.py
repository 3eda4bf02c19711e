"""Writes batches, and reads their results."""
import hashlib
import json


def sh(code, **keys):
    return {"lang": "sh", "code": code, **keys}


def jsonl(jobs):
    return "".join(json.dumps(job, ensure_ascii=False) + "\n" for job in jobs).encode()


def parse(data):
    """In the order in which they were written."""
    return [json.loads(line) for line in data.splitlines()]


def by_line(data, *fields):
    """The fields of each result, in the order of the input. A single field is not in a tuple."""
    results = sorted(parse(data), key=lambda result: result["line"])
    rows = [tuple(result[field] for field in fields) for result in results]
    return [row if len(fields) > 1 else row[0] for row in rows]


def record_of(jobs):
    """The resume record of a file with no blank lines, made as docs/batch.md describes it."""
    digest = hashlib.blake2b(digest_size=32)
    lines = jobs.splitlines()
    total = 0
    for number, text in enumerate(lines, 1):
        hashed = b"%d %d\n%s" % (number, len(text), text)
        digest.update(hashed)
        total ^= int(hashlib.blake2b(hashed, digest_size=32).hexdigest()[:16], 16)
    return {"version": 1, "jobs": len(lines), "last_line": len(lines), "complete": True,
            "blake2b": digest.hexdigest(), "sum": f"{total:016x}"}
