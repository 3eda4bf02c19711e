"""What a network adds to a short job. No connection is made."""

from contest import HELLO_OUTPUT, Group, Measure, Stage, Target


def contenders(stage: Stage) -> dict[str, Measure]:
    script = stage.hello_script()
    return {
        "no network": stage.timed(stage.mayfly, "run", script, expect=HELLO_OUTPUT),
        "--allow": stage.timed(stage.mayfly, "run", "--allow", "web.test:443", script,
                               expect=HELLO_OUTPUT),
    }


GROUP = Group("a one-line Python script with a network", contenders,
              targets=(Target("--allow", "no network", 1.3),), rounds=10)
