"""Compares Mayfly with other ways to do the same work, side by side in one run."""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

from chart import draw_chart
from contest import BenchError, Group, Skipped, Stage
from memory_root import enter_memory_root, keep_reachable, needed_paths
from report import Host, describe_host, describe_outcome, read_samples, write_json
from rounds import collect, summarize

HERE = Path(__file__).resolve().parent
# A counted clock has little noise to average out.
MAX_COUNTED_ROUNDS = 5


def find_groups() -> dict[str, Group]:
    return {path.stem.removeprefix("group_"): importlib.import_module(path.stem).GROUP
            for path in sorted(HERE.glob("group_*.py"))}


def parse_arguments(groups: dict[str, Group]) -> argparse.Namespace:
    listing = "".join(f"  {name:17}{group.title}\n" for name, group in groups.items())
    parser = argparse.ArgumentParser(
        prog="bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog=f"groups:\n{listing}\nexample:\n  tools/rig tools/bench --rounds 10 warm")
    parser.add_argument("groups", metavar="GROUP", nargs="*", help="default: all of them")
    parser.add_argument("--part", choices=("rig", "host"),
                        help="only the groups that `make bench` runs there")
    parser.add_argument("--rounds", metavar="N", type=int,
                        help=f"default: each group's own, and at most {MAX_COUNTED_ROUNDS} on a "
                             "counted clock")
    parser.add_argument("--json", metavar="FILE", type=Path, help="write every sample here too")
    parser.add_argument("--resume", action="store_true",
                        help="keep the groups that the --json file has, and measure the others")
    parser.add_argument("--chart", metavar="FILE", type=Path, help="draw the ratios here, as SVG")
    parser.add_argument("--build", metavar="DIR", type=Path, default=HERE.parents[1] / "build",
                        help="the build to measure; default: the checkout's")
    arguments = parser.parse_args()
    if arguments.rounds is not None and arguments.rounds < 1:
        raise BenchError("--rounds needs 1 or more")
    if arguments.resume and not arguments.json:
        raise BenchError("--resume needs --json")
    for name in arguments.groups:
        if name not in groups:
            raise BenchError(f"there is no group '{name}'; choose from {', '.join(groups)}")
    return arguments


def default_rounds(group: Group, host: Host) -> int:
    return min(group.rounds, MAX_COUNTED_ROUNDS) if host.clock == "counted" else group.rounds


def run() -> None:
    groups, host = find_groups(), Host.this()
    arguments = parse_arguments(groups)
    kept = read_samples(arguments.json, host) if arguments.resume else {}
    outcomes = [summarize(name, group, kept[name], host.clock)
                for name, group in groups.items() if name in kept]
    chosen = {name: groups[name] for name in arguments.groups or groups if name not in kept
              and arguments.part in (None, "host" if groups[name].outside_rig else "rig")}
    if not chosen:
        return
    if not host.virtualization and any(group.starts_guests for group in chosen.values()):
        raise BenchError("this CPU shows neither vmx nor svm, so no guest may start here; "
                         "use `make bench` or `tools/rig tools/bench`")
    build = arguments.build.resolve()
    if not (build / "bin/mayfly").exists():
        raise BenchError(f"{build / 'bin/mayfly'} is missing; run make")
    json_file, chart_file = (path and keep_reachable(path)
                             for path in (arguments.json, arguments.chart))
    print(describe_host(host), flush=True)
    if host.clock == "counted":
        print("Copying the build and the other contenders into the rig's memory.", flush=True)
        enter_memory_root(needed_paths(build, chosen.values()))
    with tempfile.TemporaryDirectory(prefix="mayfly-bench-") as folder:
        stage = Stage(build, Path(folder))
        for name, group in chosen.items():
            try:
                with stage.endings:
                    samples = collect(group.contenders(stage),
                                      arguments.rounds or default_rounds(group, host))
            except Skipped as reason:
                print(f"\n{name}: skipped, since {reason}", flush=True)
                continue
            outcomes.append(summarize(name, group, samples, host.clock))
            print(f"\n{describe_outcome(outcomes[-1])}", flush=True)
            if json_file:
                write_json(json_file, host, outcomes)
            if chart_file:
                chart_file.write_text(draw_chart(host, outcomes))


def main() -> int:
    try:
        run()
    except (BenchError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
