"""The demo's objects at any moment, and the changes from one moment to another."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import msgspec

from poolwatch.backends.decoding import node_reports
from poolwatch.backends.decoding.kinds import kind_of
from poolwatch.backends.demo import last_week, machines, measurements, oddities, story
from poolwatch.backends.demo.machines import MACHINES, Json, Machine
from poolwatch.backends.demo.runs import Run, Stage, objects_of, pod_spec
from poolwatch.core.model.changes import Change, Drop, Put
from poolwatch.core.model.profiles import Profile
from poolwatch.core.model.telemetry import NodeReport

# How long a finished pod stays before it is deleted.
LINGER = 5.0
_REPUBLISH = 300
_Profiles = tuple[Profile | None, Profile | None]


class Object(NamedTuple):
    api_version: str
    kind: str
    json: bytes


def _encoded(objects: Iterable[Json]) -> tuple[Object, ...]:
    return tuple(Object(each["apiVersion"], each["kind"], msgspec.json.encode(each)) for each in objects)


@lru_cache(maxsize=1024)
def _run_objects(run: Run, stage: Stage, restarts: int, own_job: bool) -> tuple[Object, ...]:
    objects = list(objects_of(run, stage, restarts))
    if own_job and run.owner and run.machine and stage != "ended":
        template = pod_spec(run.machine.model.resource, len(run.seats))
        name, mode = run.owner.removeprefix("Job/"), {"completionMode": "Indexed"} if run.ranks > 1 else {}
        objects.append(story.job_object(run.namespace, name, run.created, run.ranks, template, **mode))
    return _encoded(objects)


@lru_cache(maxsize=64)
def _node_objects(machine: Machine, cordoned: bool, lost: bool) -> tuple[Object, ...]:
    slices = [] if machine.model.resource else [machines.slice_object(machine)]
    return _encoded([machines.node_object(machine, cordoned, int(lost)), *slices])


class World:
    """`opened` is the moment that the story is told from. Only `profiles` ever changes, and only on request."""

    def __init__(self, seed: int, opened: float) -> None:
        self.opened = opened
        self.profiles: dict[str, _Profiles] = {
            name: measurements.first_profiles(machine, seed, opened)
            for name, machine in MACHINES.items()
            if machine.model.nvidia
        }
        self._lanes = [*story.lanes(seed, opened), *last_week.lanes(seed, opened)]
        self._residents = [*story.residents(seed, opened), *last_week.runs(seed, opened)]
        self._fixtures = [
            (since, _encoded([each])[0]) for since, each in (*story.fixtures(opened), *oddities.fixtures(opened))
        ]
        self._report = lru_cache(maxsize=128)(self._make_report)

    def runs(self, at: float, linger: float = LINGER) -> list[Run]:
        """Those that exist at that moment, and some that have ended."""
        passing = (run for lane in self._lanes for run in lane.runs(at - linger, at))
        return [run for run in (*self._residents, *passing) if run.created <= at]

    def objects_at(self, at: float, linger: float = LINGER) -> list[Object]:
        found = [each for since, each in self._fixtures if since <= at]
        holding: dict[str | None, list[Run]] = {name: [] for name in MACHINES}
        ended: dict[str | None, list[Run]] = {name: [] for name in MACHINES}
        for run in self.runs(at, linger):
            stage = run.stage(at)
            if at < run.end + linger:
                own_job = (run.owner or "").startswith("Job/") and not run.sidecar
                found += _run_objects(run, stage, run.restarts(at), own_job)
            if stage != "pending":
                (ended if stage == "ended" else holding)[run.node].append(run)
        reported_at = None if at < self.opened else at - (at - self.opened) % _REPUBLISH
        for name, machine in MACHINES.items():
            cordoned = name == machines.CORDONED and at >= self.opened - story.CORDONED_FOR
            lost = name == machines.WITHDRAWN and at >= self.opened - story.WITHDRAWN_FOR
            lost = lost or last_week.has_lost_a_card(name, self.opened - at)
            found += _node_objects(machine, cordoned, lost)
            if name in self.profiles:
                runs = tuple(holding[name]), tuple(ended[name])
                found += self._report(machine, *runs, lost, reported_at, self.profiles[name])
        held = [run for runs in holding.values() for run in runs]
        vision, training = (sum(len(r.seats) for r in held if r.namespace == n) for n in ("vision", "training"))
        queued = int(at >= self.opened - story.QUEUED_FOR)
        return [*found, *_encoded(story.quota_objects(vision, training, queued))]

    def _make_report(
        self,
        machine: Machine,
        holding: tuple[Run, ...],
        ended: tuple[Run, ...],
        lost: bool,
        reported_at: float | None,
        profiles: _Profiles,
    ) -> tuple[Object, ...]:
        profile, previous = profiles
        report = NodeReport(
            node=machine.name,
            reported_at=reported_at,
            profile=profile,
            previous_profile=previous,
            bindings=tuple(measurements.bindings(machine, holding)),
            cards=tuple(measurements.health(machine, holding, ended, self.opened - story.WEEK, lost)),
        )
        return _encoded([node_reports.encode_report(report)])


class Watch:
    """Turns successive lists of objects into changes, with the decoders that a real cluster's objects go through."""

    def __init__(self) -> None:
        self._known: dict[Object, Put] = {}

    def changes(self, objects: Iterable[Object], since: float | None = None) -> Iterator[Change]:
        before, self._known = self._known, {}
        fresh = {}
        for each in objects:
            if (put := before.pop(each, None) or self._known.get(each)) is None:
                kind = kind_of(each.api_version, each.kind)
                record = kind and kind.decode(each.json)
                assert kind and record
                put = fresh[kind.table, record.key] = Put(kind.table, record, since)
            self._known[each] = put
        yield from fresh.values()
        yield from (Drop(p.table, p.record, since) for p in before.values() if (p.table, p.record.key) not in fresh)
