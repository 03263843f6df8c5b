"""Which placements have ended since the last Fleet, also those that no Fleet ever showed."""

from collections.abc import Callable, Iterable, Mapping

from poolwatch.core.inventory.endings import ended, was_turned_away
from poolwatch.core.inventory.late_names import LateNames
from poolwatch.core.inventory.placements import Placer, missed_placements
from poolwatch.core.inventory.store import Edit
from poolwatch.core.model.cluster import Cluster
from poolwatch.core.model.fleet import Host, Placement
from poolwatch.core.model.records import Assignment, Key, Pod, Report
from poolwatch.core.scheduling.demand import may_hold_gpus


class Releases:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._released: list[Placement] = []
        # What has been noticed since the last Fleet.
        self._departed: dict[str, list[Pod]] = {}
        self._dropped: dict[Key, Assignment] = {}
        self._missed: list[Assignment] = []
        self._just_released: set[Key] = set()
        self._gaps: dict[str, float] = {}
        self._hidden: set[str] = set()
        self._late_names = LateNames(cluster)

    def take(self) -> list[Placement]:
        """One comes a second time if its GPUs are learned after its end."""
        released, self._released = self._released, []
        return released

    def notice(self, edit: Edit) -> None:
        before, after = edit.before, edit.after
        if edit.hidden:
            self._hidden.add(edit.key[0])
        if edit.table == "Pod":
            self._notice_pod(before if isinstance(before, Pod) else None, after if isinstance(after, Pod) else None)
        elif isinstance(after, Report):
            self._late_names.notice(after.report)
        elif isinstance(before, Assignment) and after is None:
            self._dropped[edit.key] = before
            # Its pod must not hold again what has been given up. A release that no Fleet has taken still needs the pod.
            if before.released_at is not None and edit.key not in self._just_released:
                self._cluster.outlived_assignments[edit.key] = before
        elif isinstance(after, Assignment) and after.placed_at and after.released_at:
            if not isinstance(before, Assignment) or (before.uid, before.placed_at) != (after.uid, after.placed_at):
                self._missed.append(after)
            elif before.released_at is None:
                self._just_released.add(edit.key)

    def notice_gap(self, nodes: Iterable[str], since: float) -> None:
        """These nodes changed at some unknown time after `since`."""
        for name in nodes:
            self._gaps[name] = min(since, self._gaps.get(name, since))

    def _notice_pod(self, before: Pod | None, now: Pod | None) -> None:
        if before is None and not (now and now.finished):
            return
        same = before is not None and now is not None and before.uid == now.uid
        gone = [before] if before and before.holds and not same else []
        if now and now.finished and not (same and before and before.finished):
            gone.append(now)
        for pod in gone:
            if pod.node and may_hold_gpus(self._cluster, pod):
                self._departed.setdefault(pod.node, []).append(pod)

    def compare(self, host: Host, previous: tuple[Placement, ...], now: tuple[Placement, ...], at: float) -> None:
        """Releases what one node no longer has."""
        if not previous and host.name not in self._departed:
            return
        live = {placement.key: placement.epoch for placement in now}
        gone = {p.key: p for p in previous if p.key not in live or (p.epoch and live[p.key] not in (None, p.epoch))}
        last_seen: dict[str, Pod] = {}
        placer = Placer(self._cluster, host, previous)
        for pod in self._departed.get(host.name, ()):
            for placement in placer.of_pod(pod):
                last_seen[placement.key] = pod
                # A pod can come and go between two Fleets, or within a gap.
                ran = not pod.finished or (pod.finished_at and not was_turned_away(pod))
                if placement.key not in live and ran:
                    gone.setdefault(placement.key, placement)
        for key, placement in gone.items():
            if placement.namespace not in self._hidden:
                owner = (placement.namespace, placement.workload.partition("/")[2])
                known = self._cluster.assignments.get(owner) or self._dropped.get(owner)
                assignment = known if known and placement.key.startswith(known.uid) else None
                pod_then = last_seen.get(key)
                released = ended(placement, at, self._gaps.get(host.name), pod_then, assignment)
                self._released.append(self._late_names.name(released, pod_then, at))

    def finish(self, hosts: Mapping[str, Host], has_pod: Callable[[Key], bool]) -> None:
        """Call it once every changed node has been compared. `has_pod` is asked about Workloads."""
        outlived = self._cluster.outlived_assignments
        for key in [key for key in outlived if not has_pod(key)]:
            del outlived[key]
        self._released += missed_placements(self._cluster, hosts, self._missed)
        self._released += self._late_names.take()
        for noticed in (self._departed, self._dropped, self._missed, self._just_released, self._gaps, self._hidden):
            noticed.clear()
