"""From the classes that the rules use to their stored bodies."""

from functools import lru_cache

from poolwatch.backends.storage.formats import bodies, outcomes
from poolwatch.backends.storage.formats.fields import each_stored, stored
from poolwatch.core.model import records
from poolwatch.core.model.constraints import Need
from poolwatch.core.model.fleet import Gang, Host, Movability, Placement, Quota, Waiting
from poolwatch.core.wording.outcomes import (
    fault_text,
    holdup_text,
    reason_text,
)


@lru_cache(maxsize=1024)
def need(value: Need) -> bodies.Need:
    rules = value.constraints
    affinity = tuple(tuple(each_stored(bodies.Requirement, terms) for terms in clause) for clause in rules.affinity)
    tolerations = each_stored(bodies.Toleration, rules.tolerations)
    return stored(
        bodies.Need, value, constraints=stored(bodies.Constraints, rules, affinity=affinity, tolerations=tolerations)
    )


def movability(value: Movability) -> bodies.Mobility:
    owner = value.owner and stored(bodies.Owner, value.owner)
    return stored(bodies.Mobility, value, need=need(value.need), owner=owner, pin=outcomes.store_pin(value.pin))


def node(value: records.Node) -> bodies.Node:
    return stored(
        bodies.Node,
        value,
        taints=each_stored(bodies.Taint, value.taints),
        shared_cards=each_stored(bodies.SharedCard, value.shared_cards),
    )


def host(value: Host) -> bodies.Host:
    return stored(
        bodies.Host,
        value,
        node=value.node and node(value.node),
        supplies=tuple(stored(bodies.Supply, s, devices=each_stored(bodies.Device, s.devices)) for s in value.supplies),
        faults=tuple(map(fault_text, value.faults)),
        cautions=tuple(map(outcomes.store_fault, value.cautions)),
        typed_faults=tuple(map(outcomes.store_fault, value.faults)),
    )


def _pod(value: records.Pod, charged: Need) -> bodies.Pod:
    return stored(
        bodies.Pod,
        value,
        owner=value.owner and stored(bodies.Owner, value.owner),
        need=need(charged),
        host_path=bool(value.host_paths),
        claims=each_stored(bodies.ClaimRef, value.claims),
        containers=each_stored(bodies.Container, value.containers),
        devices=each_stored(bodies.DeviceId, value.devices),
    )


def _health(value: Placement) -> dict[str, object]:
    return {
        "trouble": holdup_text(value.trouble) or None,
        "typed_trouble": value.trouble and outcomes.store_holdup(value.trouble),
        "containers": each_stored(bodies.Container, value.containers),
    }


def placement(value: Placement) -> bodies.Placement:
    return stored(bodies.Placement, value, **_health(value))


def status(value: Placement) -> bodies.Status:
    return stored(bodies.Status, value, pin=outcomes.store_pin(value.movability.pin), **_health(value))


def waiting(value: Waiting) -> bodies.Waiting:
    return stored(bodies.Waiting, value, pod=_pod(value.pod, value.pod.need), need=need(value.need))


def gang(value: Gang) -> bodies.Gang:
    # No view shows a rank's requests, and a large gang would repeat them many times.
    ranks = (stored(bodies.Rank, r, state=r.state.value, pod=r.pod and _pod(r.pod, Need())) for r in value.ranks)
    return stored(
        bodies.Gang,
        value,
        state=value.state.value,
        ranks=tuple(ranks),
        waiting_on=tuple(map(outcomes.store_holdup, value.waiting_on)),
        note=reason_text(value.note) or None,
        typed_note=value.note and outcomes.store_reason(value.note),
    )


def quota(value: Quota) -> bodies.Quota:
    return stored(bodies.Quota, value)
