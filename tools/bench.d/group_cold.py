"""What a template saves, and how a boot compares with another monitor's."""

from contest import HELLO_CODE, HELLO_OUTPUT, Group, Measure, Stage, Target
from qemu_microvm import QEMU, QEMU_FILES, qemu_command


def contenders(stage: Stage) -> dict[str, Measure]:
    script = stage.hello_script()
    in_guest = f"/usr/bin/python3 -c '{HELLO_CODE}'"
    return {
        "warm": stage.timed(stage.mayfly, "run", script, expect=HELLO_OUTPUT),
        "cold": stage.timed(stage.mayfly, "run", "--cold", script, expect=HELLO_OUTPUT),
        "QEMU microvm": stage.timed(*qemu_command(stage, in_guest), expect=HELLO_OUTPUT),
    }


GROUP = Group("a one-line Python script, with and without a boot", contenders,
              targets=(Target("warm", "cold", 0.2), Target("cold", "QEMU microvm", 1.25)), rounds=6,
              programs=(QEMU,), files=QEMU_FILES)
