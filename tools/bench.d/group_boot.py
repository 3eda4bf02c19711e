"""A boot and nothing else, against another monitor's."""

from contest import Group, Measure, Stage, Target
from qemu_microvm import QEMU, QEMU_FILES, qemu_command


def contenders(stage: Stage) -> dict[str, Measure]:
    return {
        "cold": stage.timed(stage.mayfly, "run", "--cold", "--", "true", expect=b""),
        "QEMU microvm": stage.timed(*qemu_command(stage, "/bin/true && echo $((6 * 7))"),
                                    expect=b"42"),
    }


GROUP = Group("a boot to a finished true", contenders,
              targets=(Target("cold", "QEMU microvm", 0.7),), rounds=10,
              programs=(QEMU,), files=QEMU_FILES)
