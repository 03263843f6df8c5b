"""The pools, and then what needs attention."""

from textual.app import ComposeResult

from poolwatch.console.columns.pools import PROBLEMS, pool_columns, problem_line
from poolwatch.console.moment import Moment
from poolwatch.console.pages.base import Inspector, Navigator, Page
from poolwatch.console.wording.subjects import pool_gist
from poolwatch.core.diagnosis.problems import Problem
from poolwatch.core.model.fleet import NodeState, Pool
from poolwatch.core.wording.outcomes import no_pools
from poolwatch.widgets.keys import hints
from poolwatch.widgets.table import RowTable
from poolwatch.widgets.text import toned


def _pool_of(problem: Problem, moment: Moment) -> str | None:
    fleet, subject = moment.fleet, problem.subject
    match problem.kind:
        case "pool":
            return subject
        case "placement":
            return next((p.pool for p in fleet.placements() if p.key == subject), None)
        case "gang":
            pods = {r.pod.key for gang in fleet.gangs if gang.title == subject for r in gang.ranks if r.pod}
            return next((p.pool for p in fleet.placements() if (p.namespace, p.pod) in pods), None)
        case "pending":
            namespace, _, name = subject.partition("/")
            verdict = moment.analysis.verdicts.get((namespace, name))
            return verdict.pool if verdict else None
    state = fleet.nodes.get(subject)
    return state.first_pool if state else None


class Overview(Page):
    HINTS = hints(
        ("open", "open"),
        ("split", "split"),
        ("fit", "would it fit"),
        ("profile", "profile"),
        ("export", "export"),
        ("replay", "replay"),
    )

    def __init__(self, navigator: Navigator) -> None:
        super().__init__(navigator)
        self.pools: RowTable[Pool] = RowTable(lambda pool: pool.name, lambda pool: pool.name, unmatched="No pool")
        self.problems: RowTable[Problem] = RowTable(
            lambda problem: problem.key, lambda problem: problem.text, unmatched="No problem"
        )
        self.inspector = Inspector()

    def compose(self) -> ComposeResult:
        yield from (self.pools, self.problems, self.inspector)

    def on_resize(self) -> None:
        self._share_height()

    def _share_height(self) -> None:
        self.pools.gap = 1 if self.app.size.width < 100 else 2
        room = (self.size.height or self.app.size.height - 3) - 3
        self.pools.set_height(max(3, min(len(self.moment.fleet.pools) + 2, max(room // 2, room - 9))))

    def update(self) -> None:
        moment = self.moment
        blind = "Node" in moment.fleet.origin.blind
        none = no_pools(moment.fleet) + " For other resource names, see `gpu_resources` in the settings." * (not blind)
        self._share_height()
        self.pools.show(pool_columns(moment), moment.fleet.pools, self.empty(none))
        calm = (
            "Nothing needs attention."
            if moment.judged
            else ""
            if moment.fleet.origin.loading
            else "Looking for problems…"
        )
        self.problems.show(PROBLEMS, moment.problems, calm)

    def _problem(self) -> Problem | None:
        return self.problems.selected if self.problems.has_focus else None

    def inspect(self) -> None:
        if problem := self._problem():
            fix = [toned(problem.command, "command")] if problem.command else []
            self.inspector.show([problem_line(problem), *fix])
        else:
            pool = self.pools.selected
            self.inspector.show([pool_gist(self.moment, pool)] if pool else [])

    async def action_choose(self) -> None:
        if problem := self._problem():
            await self.navigator.follow(problem.kind, problem.subject)
        elif not self.problems.has_focus and (pool := self.pools.selected):
            await self.navigator.follow("pool", pool.name)

    def clipboard(self) -> str | None:
        problem = self._problem()
        return (problem.command or problem.text) if problem else self.pool()

    def pool(self) -> str | None:
        if problem := self._problem():
            return _pool_of(problem, self.moment)
        return self.pools.selected.name if self.pools.selected else None

    def node(self) -> NodeState | None:
        problem = self._problem()
        return self.moment.fleet.nodes.get(problem.subject) if problem and problem.kind in ("node", "profile") else None
