"""What the scheduler charges a pod, and its constraints.

Replicas repeat these parts byte for byte, so each is parsed once and the result is shared.
"""

from collections import Counter
from functools import lru_cache

from msgspec import Raw
from msgspec.json import decode, encode

from poolwatch.backends.objects import common
from poolwatch.backends.objects.common import LabelSelector, NodeSelector, Quantities, Scalar, Wire
from poolwatch.core.constraints import Constraints, Need, Toleration
from poolwatch.core.records import Repulsion

_CACHED = 4096


class _Resources(Wire):
    requests: Quantities | None = None
    limits: Quantities | None = None


class _Toleration(Wire):
    key: str | None = None
    operator: str | None = None
    value: Scalar = None
    effect: str | None = None


class _NodeAffinity(Wire):
    required_during_scheduling_ignored_during_execution: NodeSelector | None = None


class _PodTerm(Wire):
    label_selector: LabelSelector | None = None
    namespaces: list[str] | None = None
    namespace_selector: dict[str, Raw] | None = None


class _PodAffinity(Wire):
    required_during_scheduling_ignored_during_execution: list[_PodTerm] | None = None


class _Affinity(Wire):
    node_affinity: _NodeAffinity | None = None
    pod_affinity: _PodAffinity | None = None
    pod_anti_affinity: _PodAffinity | None = None


class _Spread(Wire):
    when_unsatisfiable: str | None = None


def _asked(raw: bytes) -> Counter[str]:
    resources = decode(raw or b"null", type=_Resources | None) or _Resources()
    # A limit alone is a request. Stored pods have that filled in, and templates do not.
    return Counter({**common.amounts(resources.limits), **common.amounts(resources.requests)})


def resizing(wanted: bytes, actual: bytes, infeasible: bool) -> bytes:
    """A container's resources during a resize: the larger of old and new, or the old if the new can never fit."""
    new, old = _asked(wanted), _asked(actual)
    charge = {**new, **old} if infeasible else new | old
    return encode({"requests": {name: f"{count}m" if name == "cpu" else count for name, count in charge.items()}})


@lru_cache(maxsize=_CACHED)
def charged(apps: tuple[bytes, ...], inits: tuple[tuple[bytes, bool], ...], whole: bytes, overhead: bytes) -> Need:
    """Each init container comes with whether it is a sidecar."""
    sidecars: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for resources, is_sidecar in inits:
        running = sidecars + _asked(resources)
        peak |= running
        if is_sidecar:
            sidecars = running
    total = sum(map(_asked, apps), sidecars) | peak
    stated = (decode(whole or b"null", type=_Resources | None) or _Resources()).requests
    for name, count in common.amounts(stated).items():
        if name in ("cpu", "memory") or name.startswith("hugepages-"):
            total[name] = count
    total += Counter(common.amounts(decode(overhead or b"null", type=Quantities | None)))
    total["pods"] = 1
    return Need(tuple(sorted(total.items())))


@lru_cache(maxsize=_CACHED)
def constrained(
    need: Need, selector: bytes, affinity: bytes, tolerations: bytes, spread: bytes, host_port: bool
) -> Need:
    labels = common.equalities(decode(selector or b"null", type=dict[str, Scalar] | None))
    clauses = [(labels,)] if labels else []
    rules = decode(affinity or b"null", type=_Affinity | None) or _Affinity()
    required = rules.node_affinity and rules.node_affinity.required_during_scheduling_ignored_during_execution
    alternatives = [common.node_terms(required)] if required else []
    spreads = decode(spread or b"null", type=list[_Spread] | None) or ()
    doubts = {
        "pod affinity": _required(rules.pod_affinity),
        "pod anti-affinity": _required(rules.pod_anti_affinity),
        "topology spread": any(rule.when_unsatisfiable != "ScheduleAnyway" for rule in spreads),
        "host port": host_port,
    }
    tolerated = tuple(
        Toleration(t.key or "", t.operator or "Equal", common.text(t.value), t.effect or "")
        for t in decode(tolerations or b"null", type=list[_Toleration] | None) or ()
    )
    unevaluated = tuple(name for name, present in doubts.items() if present)
    return Need(need.requests, _shared(Constraints((*clauses, *alternatives), tolerated, unevaluated)))


@lru_cache(maxsize=_CACHED)
def _shared(constraints: Constraints) -> Constraints:
    return constraints


def _required(rules: _PodAffinity | None) -> list[_PodTerm]:
    return (rules and rules.required_during_scheduling_ignored_during_execution) or []


@lru_cache(maxsize=_CACHED)
def repulsions(affinity: bytes, namespace: str) -> tuple[Repulsion, ...]:
    rules = decode(affinity, type=_Affinity)
    return tuple(
        Repulsion(
            common.label_selector(term.label_selector),
            None if term.namespace_selector is not None else tuple(term.namespaces or (namespace,)),
        )
        for term in _required(rules.pod_anti_affinity)
        if term.label_selector
    )
