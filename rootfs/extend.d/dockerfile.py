"""A Dockerfile, by the host's buildah, all of which runs inside the sandbox."""

import json
import os
import re
import shutil
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path

from commands import MORE, Outcome, Runner
from request import BuildError, Request
from sandbox import GIVEN, SEARCH_PATH, Sandbox

BUILDAH = ["buildah", "--root=/image/storage", "--runroot=/image/run", "--storage-driver=vfs"]
# Without SYS_CHROOT, a RUN cannot leave its root. With no limit on jobs, a missing base shows at
# once, whichever stage it is of. The "host" is the sandbox: unless told that a RUN shares its
# network, buildah puts public resolvers in the place of one on loopback.
BUILD = """build --isolation=chroot --cap-drop=SYS_CHROOT --format=docker --pull-never --jobs=0
    --network=host --identity-label=false --logfile=/dev/stdout --tag=built""".split()
PIPE = ["bash", "-o", "pipefail", "-c"]
# What a RUN prints must not pass for a complaint of buildah's, or it could have any name fetched.
INDENTED = [*PIPE, """ "$@" | stdbuf -oL cut -b-2000 | sed -u 's/^/ /' """, "-"]
# Signatures are checked outside, by the user's own policy, when a base is fetched.
SETTINGS = {
    "passwd": "root:x:0:0::/tmp:/bin/sh\n",
    "resolv.conf": "",
    "hosts": "127.0.0.1 localhost\n",
    "containers/policy.json": json.dumps({"default": [{"type": "insecureAcceptAnything"}]}),
    "containers/containers.conf": "[containers]\ndefault_ulimits = []\n",
}
MISSING_BASE = r"^Error: .* (\S+): image not known$|^Error: COPY --from=(\S+): no stage or"
BUILDAHS_LINES = r"(?m)^ ?(Error: building|error running|subprocess exited) .*"
REFERENCE = re.compile(r"[A-Za-z0-9][\w.:/@-]*")
MAX_BASES = 64
OFFLINE = (r"(?i)resolv(e|ing)\b|name resolution|name or service|bad address|EAI_AGAIN|lookup .* on"
           r"|network is unreachable|connection refused")


def need(program: str) -> str:
    if path := shutil.which(program, path=SEARCH_PATH):
        return path
    raise BuildError(f"--dockerfile needs {program}; install the package {program}")


def give_settings(sandbox: Sandbox, online: bool) -> None:
    for name, text in SETTINGS.items():
        sandbox.given(f"etc/{name}").write_text(text)
    if online:
        sandbox.give_resolver()
        if certificates := ssl.get_default_verify_paths().cafile:
            sandbox.give(Path(certificates), "etc/ssl/certs/ca-certificates.crt")


def copy_context(folder: str, sandbox: Sandbox) -> None:
    """The sandbox's root may not be able to read the original."""
    # Its complaints go to a file, since a full pipe would stall it.
    with tempfile.TemporaryFile() as complaints, subprocess.Popen(
            ["tar", "-cf-", "--warning=none", "."], cwd=folder, env={"PATH": "/bin"},
            stdout=subprocess.PIPE, stderr=complaints) as tar:
        assert tar.stdout
        try:
            outcome = sandbox.with_host_tools(["tar", "-xpf-", "--no-same-owner",
                                               "--one-top-level=context"], tar.stdout.fileno())
        finally:
            tar.kill()
        complaints.seek(0)
        complaint = complaints.readline(4096).decode(errors="replace").rstrip()
    if not outcome.ok or complaint:
        reason = complaint if outcome.ok else outcome.reason(r"^(?:tar|bwrap): (.*)")
        raise BuildError(f"cannot copy the context '{folder}': {reason}")


def fetch_base(reference: str, name: str, sandbox: Sandbox, runner: Runner) -> str:
    """Returns the option that has buildah use it. The user's credentials stay outside."""
    runner.progress(f"fetching {reference}")
    # skopeo takes a tag or a digest, but not both.
    source = re.sub(r":[^:/]+@", "@", reference)
    outcome = runner.run([need("skopeo"), "copy", f"docker://{source}",
                          f"dir:{sandbox.given(name)}"], os.environ)
    if not outcome.ok:
        reason = outcome.reason(r'level=fatal msg="(.*)"').replace("\\", "")
        raise BuildError(f"cannot pull the base {reference}: {reason}")
    # A tag finds it even if an ARG named it. Only the option finds it by the digest of an index.
    tag = re.sub(r"@.*", f":{name}", source)
    with open(sandbox.given(f"{name}.id"), "w+") as output:
        outcome = sandbox.with_buildah([*BUILDAH, "pull", "--quiet", f"dir:{GIVEN}/{name}"],
                                       stdout=output.fileno())
        output.seek(0)
        identity = output.read(64)
    if outcome.ok:
        outcome = sandbox.with_buildah([*BUILDAH, "tag", identity, tag])
    if not outcome.ok:
        raise BuildError(f"cannot unpack the base {reference}: {outcome.reason()}")
    shutil.rmtree(sandbox.given(name))
    return f"--build-context={reference}=container-image://{identity}"


def explain(outcome: Outcome, request: Request) -> str:
    reason = outcome.reason(r"(?s:.*)^Error: (.*)")
    if failed := re.fullmatch(r'building at STEP "(.*)": .*exit status (\d+)', reason):
        printed = re.split(r"(?m)^ (?:\[\d+/\d+\] )?STEP \d+.*", outcome.output)[-1]
        last = Outcome(False, re.sub(BUILDAHS_LINES, "", printed)).last_line()
        reason = f"'{failed[1][:200]}' exited with {failed[2]}" + (f": {last}" if last else "")
    if not request.network and outcome.find(OFFLINE):
        return f"{request.dockerfile}: {reason}; it has no network unless you add --network"
    return f"{request.dockerfile}: {reason}; {MORE}"


def build(request: Request, sandbox: Sandbox, runner: Runner) -> None:
    need("buildah")
    options = ["--file=" + sandbox.give_file("--dockerfile", request.dockerfile)]
    if os.path.isfile(ignored := request.dockerfile + ".dockerignore"):
        options.append("--ignorefile=" + sandbox.give_file("--dockerfile", ignored))
    options += [f"--target={request.target}", *(f"--build-arg={x}" for x in request.build_args)]
    context = request.context or os.path.dirname(request.dockerfile) or "."
    if not os.path.isdir(context):
        raise BuildError(f"the context '{context}' is not a folder")
    if not sandbox.has_real_ids:
        raise BuildError("--dockerfile needs a range of user ids: install the package uidmap, and "
                         "give this user 65536 ids in /etc/subuid and /etc/subgid")
    give_settings(sandbox, request.network)
    runner.progress(f"copying {context}")
    copy_context(context, sandbox)

    # Only buildah reads the Dockerfile, so its complaints say which bases to fetch.
    bases: dict[str, str] = {}
    while True:
        runner.progress(f"building {request.dockerfile}")
        outcome = sandbox.with_buildah(
            [*INDENTED, *BUILDAH, *BUILD, *options, *bases.values(), "context"], request.network)
        missing = outcome.find(MISSING_BASE)
        if outcome.ok or not REFERENCE.fullmatch(missing) or missing in bases:
            break
        if len(bases) == MAX_BASES:
            raise BuildError(f"{request.dockerfile} passes the limit of {MAX_BASES} bases")
        bases[missing] = fetch_base(missing, f"base{len(bases)}", sandbox, runner)
    if not outcome.ok:
        raise BuildError(explain(outcome, request))

    runner.progress("packing the image")
    # The sandbox's root may not open our pipe by its name, so it gets one of its own.
    outcome = sandbox.with_buildah([*PIPE, '"$@" | cat', "-", *BUILDAH, "push", "--quiet", "built",
                                    "docker-archive:/dev/stdout"], stdout=sys.stdout.fileno())
    if not outcome.ok:
        raise BuildError(f"cannot pack the image: {outcome.reason()}")
