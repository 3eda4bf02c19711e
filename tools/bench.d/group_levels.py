"""What each isolation level costs."""

from contest import HELLO_OUTPUT, Group, Measure, Stage, Target

LEVELS = ("container", "gvisor", "gvisor-first", "microvm", "dedicated")


def contenders(stage: Stage) -> dict[str, Measure]:
    script = stage.hello_script()
    policy = stage.folder / "dedicated.json"
    policy.write_text('{"dedicated_to": "default"}')
    levels = {level: stage.timed(stage.mayfly, "run", "--policy", policy, "--isolation", level,
                                 script, expect=HELLO_OUTPUT) for level in LEVELS}
    return {"no sandbox": stage.timed("/usr/bin/python3", script, expect=HELLO_OUTPUT), **levels}


GROUP = Group("a one-line Python script at each isolation level", contenders,
              targets=(Target("microvm", "gvisor", 0.333),), rounds=6,
              programs=("bwrap", "runsc"))
