"""Finds a build's commands and flags in its own --help."""
import re
import subprocess

FLAG = re.compile(r"^ +(?:(-\w), )?(--[\w-]+)(?: (\S+))?", re.MULTILINE)
COMMANDS = re.compile(r"^Commands:\n((?: .*\n)*)", re.MULTILINE)


def ask(build, command, *arguments):
    """With --help last, a command reads its other options and then runs nothing."""
    program, *words = command.split()
    return subprocess.run([build.prefix / "bin" / program, *words, *arguments, "--help"], text=True,
                          stdin=subprocess.DEVNULL, capture_output=True,
                          env={"MAYFLY_HOME": "/nonexistent"})


def find_flags(build):
    """By command, such as "mayfly image ls", each flag with the name of its value or ""."""
    commands = sorted(program.name for program in (build.prefix / "bin").iterdir())
    flags = {}
    for command in commands:
        text = ask(build, command).stdout
        # A command with a single verb lists none, but begins its usage with it.
        if verb := re.search(rf"^Usage:\n  {command}( [a-z]+)", text, re.MULTILINE):
            command += verb[1]
        flags[command] = {name: value for *names, value in FLAG.findall(text)
                          for name in names if name}
        for listing in COMMANDS.findall(text):
            commands += [f"{command} {verb}" for verb in re.findall(r"^  (\w\S*)", listing, re.M)]
    return flags
