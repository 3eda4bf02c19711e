"""What preloading saves a script that imports numpy."""

import shutil

from contest import BenchError, Group, Measure, Stage, Target

IMAGES = "bench/numpy/images"
SCRIPT = "import numpy\nprint(numpy.arange(1000).sum())\n"
OUTPUT = b"499500"


def contenders(stage: Stage) -> dict[str, Measure]:
    # The rig has no network, so the image is built before it starts.
    images = stage.build / IMAGES
    if not images.exists():
        raise BenchError("the numpy image is missing; run `make bench-images`")
    shutil.copytree(images, stage.folder / "home/images", symlinks=True, dirs_exist_ok=True)
    script = stage.folder / "use_numpy.py"
    script.write_text(SCRIPT)
    return {
        "no sandbox": stage.timed("/usr/bin/python3", script, expect=OUTPUT),
        "preloaded": stage.timed(stage.mayfly, "run", "--image", "numpy", script, expect=OUTPUT),
    }


GROUP = Group("a script that imports numpy", contenders,
              targets=(Target("preloaded", "no sandbox", 0.5),), rounds=15,
              files=(IMAGES, "/usr/lib/python3/dist-packages/numpy"))
