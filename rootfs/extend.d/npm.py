"""npm's packages, by the image's own npm."""

import os

from commands import MORE, Outcome, Runner
from request import BuildError, Request
from sandbox import Sandbox, host_settings, step

# One project for all, so that packages share their peers, as they would not with --global.
PROJECT = "/opt/npm"
NPM = ["npm", f"--prefix={PROJECT}", "--cache=/tmp/npm", "--no-audit", "--no-fund",
       "--no-update-notifier", "--fetch-retries=1"]
NETWORK_SETTINGS = [f"npm_config_{name}" for name in "registry proxy https_proxy noproxy".split()]
ERROR = r"^npm (?:ERR!|error)"


def check_packages(packages: list[str], sandbox: Sandbox) -> list[str]:
    """Returns them as npm takes them in the sandbox."""
    return [sandbox.give_file("--npm", each)
            if each.endswith((".tgz", ".tar.gz")) and "://" not in each else each
            for each in packages]


def explain(outcome: Outcome, request: Request) -> str:
    if outcome.find(r"^bwrap: execvp npm"):
        return f"'{request.base}' has no npm; add --apt npm, or use --base node or --base dev"
    if name := outcome.find(ERROR + r" 404 +'(\S+)' is not in"):
        return f"npm finds no '{name}'; check its name"
    if name := outcome.find(r"No matching version found for (\S+)\."):
        return f"npm finds no '{name}'; check its version"
    if reason := outcome.find(ERROR + r" .*request to (.* failed, reason: .*)"):
        return f"npm cannot reach {reason}; check the network, or set npm_config_registry"
    if package := outcome.find(ERROR + r" path \S*/node_modules/(\S+)\n.* command failed"):
        return f"the install script of '{package}' failed, and has no network; {MORE}"
    return f"npm failed: {outcome.reason(ERROR + r' (?!code |errno |syscall )(.+)')}; {MORE}"


def install(packages: list[str], request: Request, sandbox: Sandbox, runner: Runner) -> None:
    settings = host_settings(*NETWORK_SETTINGS, *map(str.upper, NETWORK_SETTINGS))
    if certificates := os.environ.get("NODE_EXTRA_CA_CERTS"):
        settings["NODE_EXTRA_CA_CERTS"] = sandbox.give_file("NODE_EXTRA_CA_CERTS", certificates)
    runner.progress("fetching npm packages")
    # No package's code runs while there is a network. One from git would run its `prepare`.
    fetch = [*NPM, "install", "--ignore-scripts", "--git=false", "--", *packages]
    outcome = sandbox.in_image(fetch, request.variables, online=settings)
    if outcome.ok:
        runner.progress("installing npm packages")
        outcome = sandbox.in_image([*NPM, "rebuild"], request.variables)
    if outcome.ok:
        outcome = sandbox.with_host_tools(step("link_npm", PROJECT))
    if not outcome.ok:
        raise BuildError(explain(outcome, request))
