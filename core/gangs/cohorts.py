"""How much a ClusterQueue can have of one flavor's resource, with what its cohort lends."""

from poolwatch.core.model.queues import Allowance, ClusterQueue, Cohort
from poolwatch.core.model.snapshot import Snapshot

_DEEPEST = 32


class QuotaTree:
    def __init__(self, snapshot: Snapshot, flavor: str, resource: str) -> None:
        self._snapshot, self._none = snapshot, Allowance(flavor, resource)
        self._children: dict[str, list[Cohort]] = {}
        for member in (*snapshot.cluster_queues.values(), *snapshot.cohorts.values()):
            if member.parent and self._has_root(member):
                self._children.setdefault(member.parent, []).append(member)

    def _parent(self, member: Cohort) -> Cohort | None:
        """A cohort needs no object of its own."""
        return self._snapshot.cohorts.get(("", member.parent), Cohort(name=member.parent)) if member.parent else None

    def _has_root(self, member: Cohort) -> bool:
        above: Cohort | None = member
        for _ in range(_DEEPEST):
            above = above and self._parent(above)
        return above is None

    def _own(self, member: Cohort) -> Allowance:
        wanted = (self._none.flavor, self._none.resource)
        return next((each for each in member.allowances if (each.flavor, each.resource) == wanted), self._none)

    def _sums(self, member: Cohort, idle: bool) -> tuple[int, int, int]:
        """The quota of it and all below it, the part of that which it does not lend, and its usage."""
        own = self._own(member)
        quota, usage = own.nominal, 0 if idle else own.used or 0
        for child in () if isinstance(member, ClusterQueue) else self._children.get(member.name, ()):
            theirs, kept, used = self._sums(child, idle)
            quota, usage = quota + theirs - kept, usage + max(0, used - kept)
        return quota, 0 if own.lending_limit is None else max(0, quota - own.lending_limit), usage

    def available(self, member: Cohort, idle: bool = False) -> int:
        """With `idle`, as if nothing were admitted anywhere."""
        quota, kept, usage = self._sums(member, idle)
        if (parent := self._parent(member)) is None or not self._has_root(member):
            return quota - usage
        shared = self.available(parent, idle)
        if (limit := self._own(member).borrowing_limit) is not None:
            shared = min(shared, quota - kept - max(0, usage - kept) + limit)
        return max(0, kept - usage) + shared
