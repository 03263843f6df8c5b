"""What happened, and what is still open."""

import time
from dataclasses import dataclass

from poolwatch.backends.storage.history.answers import Asker
from poolwatch.backends.storage.history.changes import changes
from poolwatch.backends.storage.history.reader import HistoryReader
from poolwatch.core.accounting.changes import ChangeKind, Happening
from poolwatch.core.accounting.coverage import Covered
from poolwatch.core.accounting.query import Query
from poolwatch.core.diagnosis.folding import folded
from poolwatch.core.diagnosis.problem import Problem
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.runs.run import RunState
from poolwatch.engine.requests.fleet import JudgeFleet
from poolwatch.engine.session import Request, Session


def still_a_problem(problem: Problem, at: float) -> Happening:
    """A job that makes no progress is not to be folded behind larger ones that only idle."""
    what = problem.likeness.what if problem.likeness else ""
    sort = what if what in (RunState.HUNG, RunState.SLOWED) else problem.kind
    return Happening(at, ChangeKind.OPEN, problem.subject, problem.text, problem.gpus, sort)


@dataclass(frozen=True)
class ListChanges(Request[Covered[list[Happening]]]):
    """The span ends at `until` or now, and begins at `since` or else `length` before its end.

    Up to now, what is open is the Overview's problems, if the cluster can be read.
    """

    namespace: str | None = None
    since: float | None = None
    until: float | None = None
    length: float = 8 * 3600

    async def run(self, session: Session) -> Covered[list[Happening]]:
        def ask(history: HistoryReader, asker: Asker) -> Covered[list[Happening]]:
            since = self.since or min(self.until or asker.now, asker.now) - self.length
            return changes(history, asker, Query(namespace=self.namespace, since=since, until=self.until))

        await session.fill(self.since or (self.until or time.time()) - self.length, self.until)
        past = await session.recall(ask)
        if self.until is not None:
            return past
        try:
            moment = await session.ask(JudgeFleet())
            if outage := moment.fleet.origin.outage:
                raise PoolwatchError(outage)
        except PoolwatchError as error:
            unknown = Happening(past.coverage.now, ChangeKind.OPEN, "", f"what else is open is unknown: {error}")
            return Covered([*past.found, unknown], past.coverage)
        problems = [still_a_problem(each, moment.fleet.at) for each in folded(moment.problems)]
        return Covered([*(each for each in past.found if each.kind is not ChangeKind.OPEN), *problems], past.coverage)
