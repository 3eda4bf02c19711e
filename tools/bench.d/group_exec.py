"""A command in a sandbox that is already up, against a fresh one."""

from contest import Group, Measure, Stage, Target


def contenders(stage: Stage) -> dict[str, Measure]:
    sandbox = stage.output("create")
    stage.endings.callback(stage.output, "rm", sandbox)
    return {
        "warm run": stage.timed(stage.mayfly, "run", "--", "true", expect=b""),
        "exec": stage.timed(stage.mayfly, "exec", sandbox, "--", "true", expect=b""),
    }


GROUP = Group("the command true", contenders, targets=(Target("exec", "warm run", 1.0),), rounds=30)
