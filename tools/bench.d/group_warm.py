"""What a sandbox adds to a short job."""

from contest import HELLO_OUTPUT, Group, Measure, Stage, Target


def contenders(stage: Stage) -> dict[str, Measure]:
    script = stage.hello_script()
    return {
        "no sandbox": stage.timed("/usr/bin/python3", script, expect=HELLO_OUTPUT),
        "warm": stage.timed(stage.mayfly, "run", script, expect=HELLO_OUTPUT),
    }


GROUP = Group("a one-line Python script", contenders,
              targets=(Target("warm", "no sandbox", 0.5),), rounds=30)
