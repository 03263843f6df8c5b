"""A scripted exec credential plugin. Run as a program, it plays the next step of the script beside it."""

import json
import os
import signal
import sys
from pathlib import Path

V1 = "client.authentication.k8s.io/v1"


class ScriptedPlugin:
    """Each step is one run, and the last repeats. A step's keys, in the order they act:

    say (to stderr), ask (for a line on /dev/tty), hang, exit, then either raw or status (to stdout).
    """

    def __init__(self, folder, *steps):
        self.path = Path(folder, "bin", "login")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{__file__}" "{self.path.parent}" "$@"\n')
        self.path.chmod(0o755)
        self.play(*steps)

    def play(self, *steps):
        (self.path.parent / "steps").write_text(json.dumps(steps))
        (self.path.parent / "runs").write_text("")

    def user(self, **settings):
        return {
            "exec": {
                "apiVersion": V1,
                "command": str(self.path),
                "interactiveMode": "IfAvailable",
                **settings,
            }
        }

    def runs(self):
        return [json.loads(line) for line in (self.path.parent / "runs").read_text().splitlines()]


def main(folder, arguments):
    steps = json.loads((folder / "steps").read_text())
    step = steps[min(len((folder / "runs").read_text().splitlines()), len(steps) - 1)]
    info = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
    print(step.get("say", ""), end="", file=sys.stderr, flush=True)
    run = {"pid": os.getpid(), "arguments": arguments, "info": info, "profile": os.environ.get("PROFILE")}
    with (folder / "runs").open("a") as runs:
        print(json.dumps(run), file=runs)
    if "ask" in step:
        try:
            with Path("/dev/tty").open() as terminal:
                if terminal.readline().strip() != step["ask"]:
                    sys.exit("wrong code")
        except OSError:
            sys.exit("no terminal to read the code from")
    if step.get("hang"):
        signal.pause()
    if "exit" in step:
        sys.exit(step["exit"])
    reply = {"kind": "ExecCredential", "apiVersion": info["apiVersion"], "status": step.get("status")}
    print(step.get("raw", json.dumps(reply)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
