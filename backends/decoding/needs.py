"""What the scheduler charges a pod, and its constraints.

Replicas repeat these parts byte for byte, so each is parsed once and the result is shared.
"""

from collections import Counter
from functools import lru_cache

from msgspec.json import decode, encode

from poolwatch.backends.decoding import common, pod_wire
from poolwatch.backends.decoding.common import Quantities, Scalar
from poolwatch.core.model.constraints import Constraints, Need, Toleration
from poolwatch.core.model.records import AntiAffinityTerm

_CACHED = 4096


def _asked(raw: bytes) -> Counter[str]:
    resources = decode(raw or b"null", type=pod_wire.Resources | None) or pod_wire.Resources()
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
    stated = (decode(whole or b"null", type=pod_wire.Resources | None) or pod_wire.Resources()).requests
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
    rules = decode(affinity or b"null", type=pod_wire.Affinity | None) or pod_wire.Affinity()
    required = rules.node_affinity and rules.node_affinity.required
    alternatives = [common.node_terms(required)] if required else []
    spreads = decode(spread or b"null", type=list[pod_wire.Spread] | None) or ()
    doubts = {
        "pod affinity": _required(rules.pod_affinity),
        "pod anti-affinity": _required(rules.pod_anti_affinity),
        "topology spread": any(rule.when_unsatisfiable != "ScheduleAnyway" for rule in spreads),
        "host port": host_port,
    }
    tolerated = tuple(
        Toleration(t.key or "", t.operator or "Equal", common.text(t.value), t.effect or "")
        for t in decode(tolerations or b"null", type=list[pod_wire.Toleration] | None) or ()
    )
    unevaluated = tuple(name for name, present in doubts.items() if present)
    return Need(need.requests, _shared(Constraints((*clauses, *alternatives), tolerated, unevaluated)))


@lru_cache(maxsize=_CACHED)
def _shared(constraints: Constraints) -> Constraints:
    return constraints


def _required(rules: pod_wire.PodAffinity | None) -> list[pod_wire.PodTerm]:
    return (rules and rules.required) or []


@lru_cache(maxsize=_CACHED)
def anti_affinity_terms(affinity: bytes, namespace: str) -> tuple[AntiAffinityTerm, ...]:
    rules = decode(affinity, type=pod_wire.Affinity)
    return tuple(
        AntiAffinityTerm(
            common.label_selector(term.label_selector),
            None if term.namespace_selector is not None else tuple(term.namespaces or (namespace,)),
        )
        for term in _required(rules.pod_anti_affinity)
        if term.label_selector
    )
