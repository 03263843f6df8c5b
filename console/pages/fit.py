"""Whether a job would start, described as the prompt asks."""

import shlex

from poolwatch.console.explaining import Answer, Question
from poolwatch.console.flags.typed_requests import typed_request
from poolwatch.console.pages.base import Navigator, TextPage
from poolwatch.core.diagnosis.analysis import Analyst
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.fleet import Fleet
from poolwatch.core.model.levels import level_name
from poolwatch.core.scheduling.topology import levels

JOB_HINT = "GPUs or 16x8, then any of in=rack cpu=16 memory=64Gi pool=P ns=N"
_JOB_WORDS = {"in", "cpu", "memory", "pool", "ns"}


class TypedJob:
    def __init__(self, job: str, namespace: str | None) -> None:
        try:
            size, *words = shlex.split(job)
            asked = dict(word.split("=", 1) for word in words)
            count, _, each = size.lower().replace("×", "x").rpartition("x")
            gpus, pods = int(each), int(count or 1)
            requests = {name: typed_request(name, text) for name, text in asked.items() if name in ("cpu", "memory")}
            if not all(0 < n <= 1_000_000 for n in (gpus, pods)) or asked.keys() - _JOB_WORDS:
                raise ValueError
        except ValueError:
            raise PoolwatchError(f"Cannot read {job!r}: give the number of {JOB_HINT}") from None
        self._namespace = asked.get("ns", namespace)
        self._question = Question(
            None, None, gpus, pods if pods > 1 else None, asked.get("in"), requests, asked.get("pool")
        )

    def answer(self, fleet: Fleet, analyst: Analyst) -> Answer:
        question = self._question
        if within := question.within:
            # A level can be named as the screens name it.
            known = (level.label for each in fleet.pools for level in levels(fleet, each))
            label = next((label for label in known if level_name(label).lower().startswith(within)), within)
            question = question._replace(within=label)
        return question.answer(fleet, analyst, self._namespace)


class FitPage(TextPage):
    def __init__(self, navigator: Navigator, job: str) -> None:
        super().__init__(navigator)
        self._job, self.prose.brief = TypedJob(job, self.moment.namespace), True

    def update(self) -> None:
        fleet = self.moment.fleet
        self.answers.compute(lambda analyst: self._job.answer(fleet, analyst).lines)
