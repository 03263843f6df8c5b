"""Why one job failed."""

from collections.abc import Sequence

from poolwatch.backends.storage.history.faults import last_failure, post_mortem
from poolwatch.backends.storage.history.reader import HistoryReader, Query
from poolwatch.console.pages.base import Navigator, TextPage
from poolwatch.console.pages.problem_subjects import gang_or_pod
from poolwatch.console.wording.post_mortem import post_mortem_lines
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.fleet import Placement
from poolwatch.widgets.text import Cell, local_time


class PostMortemPage(TextPage):
    """`subject` is one rank, or a job as `NAMESPACE/Kind/name`, which means its last failure."""

    READS_HISTORY = True

    def __init__(self, navigator: Navigator, subject: Placement | str) -> None:
        super().__init__(navigator)
        self._subject = subject

    def on_mount(self) -> None:
        self.answers.ask(lambda: self.navigator.session.archive.ask(self._lines))

    def under_cursor(self) -> Sequence[object]:
        subject = self._subject
        return [gang_or_pod(self.moment.fleet, subject) if isinstance(subject, str) else subject]

    def _lines(self, history: HistoryReader, cluster: int) -> list[Cell]:
        subject, now = self._subject, self.navigator.session.source.now()
        rank = last_failure(history, Query(cluster=cluster, workload=subject)) if isinstance(subject, str) else subject
        if not (found := rank and post_mortem(history, cluster, rank, history.watched_until(cluster, now))):
            name = subject if isinstance(subject, str) else subject.holder
            raise PoolwatchError(f"No failure of {name} is recorded, so there is no post-mortem.")
        return [*post_mortem_lines(found, lambda at: local_time(at, "%m-%d %H:%M:%S %Z"))]
