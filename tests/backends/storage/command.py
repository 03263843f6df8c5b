"""The real command, in a process of its own."""

import contextlib
import json
import logging
import signal
import subprocess
import sys
import urllib.request

from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from poolwatch.console.cli import poolwatch as cli
from tests.support.waiting import until

POOLWATCH = [sys.executable, "-m", "poolwatch"]


def run(*arguments):
    command = [*POOLWATCH, *map(str, arguments)]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)


def invoke(*arguments):
    """In this process, which is quicker. A failure is in the result's `exception`."""
    log = logging.getLogger("poolwatch")
    handlers, propagate, level = log.handlers, log.propagate, log.level
    try:
        return CliRunner().invoke(cli, [*map(str, arguments)])
    finally:
        log.handlers, log.propagate = handlers, propagate
        log.setLevel(level)


def answer(*arguments):
    result = invoke(*arguments, "--format=json")
    assert result.exit_code == 0, (result.stderr, result.exception)
    return json.loads(result.stdout)


def samples(text):
    """Values by name and labels. The parser fails on anything that Prometheus would refuse."""
    found = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {
        (sample.name.removeprefix("poolwatch_"), *sorted(sample.labels.items())): sample.value for sample in found
    }
    assert len(values) == len(found), "a series is there twice"
    return values


def select(values, name, /, **labels):
    return [value for key, value in values.items() if key[0] == name and labels.items() <= set(key[1:])]


class Recording:
    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def said(self):
        return self._log.read_text()

    def until_said(self, words):
        until(lambda: words in self.said or self.process.poll() is not None)
        assert words in self.said

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(60)

    def scrape(self):
        self.until_said("/metrics")
        url = next(word for word in self.said.split() if word.endswith("/metrics"))
        with urllib.request.urlopen(url, timeout=60) as reply:
            return samples(reply.read().decode())


@contextlib.contextmanager
def recording(log, *arguments):
    # The tests themselves may run under nohup, which a child would inherit.
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    with log.open("w") as output:
        command = [*POOLWATCH, "record", *map(str, arguments)]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    signal.signal(signal.SIGHUP, before)
    try:
        yield Recording(process, log)
    finally:
        process.kill()
        process.wait()
