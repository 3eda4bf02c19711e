"""What a sandbox adds to a short job in JavaScript."""

from contest import HELLO_OUTPUT, Group, Measure, Stage, Target

NODE_IMAGE = "bench/node"
# Builds of Node start at very different speeds, so the one with no sandbox is the image's own.
NODE_FILES = "bench/node-files"


def contenders(stage: Stage) -> dict[str, Measure]:
    stage.add_image("js", NODE_IMAGE)
    root = stage.build / NODE_FILES
    script = root / "hello.js"
    script.write_text("console.log(123 * 456)\n")
    return {
        "no sandbox": stage.timed("unshare", "--map-root-user", f"--root={root}", "/usr/bin/node",
                                  script.name, expect=HELLO_OUTPUT),
        "warm": stage.timed(stage.mayfly, "run", "--image", "js", script, expect=HELLO_OUTPUT),
    }


GROUP = Group("a one-line JavaScript script", contenders,
              targets=(Target("warm", "no sandbox", 0.5),), rounds=10,
              programs=("unshare",), files=(NODE_IMAGE, NODE_FILES))
