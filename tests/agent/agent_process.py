"""Runs the real `poolwatch agent` on a free loopback port."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.daemons import Daemon
from tests.support.waiting import until

POOLWATCH = [str(Path(sys.executable).with_name("poolwatch"))]


def refused_start(*flags):
    """The exit status and standard error of an agent that must not start."""
    done = subprocess.run([*POOLWATCH, "agent", *map(str, flags)], capture_output=True, text=True, timeout=60)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stderr


class AgentProcess:
    """A context manager. `address` is where it listens and `log` what it has written."""

    def __init__(self, state_dir, *flags, env=None):
        variables = [f"{name}={value}" for name, value in (env or {}).items()]
        self._command = [
            "env",
            *variables,
            *POOLWATCH,
            "agent",
            "--listen=127.0.0.1:0",
            *map(os.fspath, flags),
        ]
        self._command.append(f"--state-dir={state_dir}")

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        self._daemon = Daemon(self._command, Path(self._folder.name, "agent.log"))
        try:
            self.address = self.wait_for(r"listening on (\S+)\n")[1]
        except BaseException:
            self.__exit__()
            raise
        self.port = int(self.address.rpartition(":")[2])
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            self._daemon.stop()
            self._folder.cleanup()

    @property
    def log(self):
        return self._daemon.log.read_text()

    def wait_for(self, pattern):
        return until(lambda: self._daemon.check() or re.search(pattern, self.log))

    def stop(self):
        self._daemon.process.terminate()
        return self._daemon.process.wait(60)
