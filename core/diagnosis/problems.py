"""What needs attention, ranked by the GPUs that it affects."""

from collections.abc import Iterator

from poolwatch.core.diagnosis.analysis import Analysis
from poolwatch.core.diagnosis.held_nodes import held_nodes
from poolwatch.core.diagnosis.problem import Likeness, Problem, of_gang, of_holder, of_node
from poolwatch.core.diagnosis.queued import waits_as_one
from poolwatch.core.diagnosis.workload_problems import with_rollouts, workload_problems
from poolwatch.core.errors import Interrupt
from poolwatch.core.health import findings, pod_health
from poolwatch.core.health.broken_cards import unlisted_cards
from poolwatch.core.health.card_memory import DROPPED_OUT
from poolwatch.core.health.fabric import lacking_fabric
from poolwatch.core.health.fault_signs import is_silent
from poolwatch.core.health.findings import Finding
from poolwatch.core.model.fleet import Fleet, Gang, NodeState, Pool, Waiting
from poolwatch.core.model.gpus import vendors
from poolwatch.core.model.kube.records import Node
from poolwatch.core.model.outcomes import UNOFFERED, GangState, Reason, ReasonKind
from poolwatch.core.model.verdicts import ObservationKind, VerdictKind
from poolwatch.core.planning.holds import HOLD
from poolwatch.core.wording.jobs import job_summary
from poolwatch.core.wording.kubectl import kubectl
from poolwatch.core.wording.outcomes import (
    closed_because,
    fault_text,
    gang_trouble,
    holdup_text,
    overdue_text,
    reason_text,
)
from poolwatch.core.wording.verdicts import preemption_text, summary
from poolwatch.core.words import age, counted, duration, some

# A gang that is merely starting gets this long before it counts as stalled.
_STARTING_GRACE = 300
_FAILED_LATELY = 2 * 3600
# Each pod is judged alone, so pods that are alike are all offered the same room.
_ROOM_FOR_ONE = (ObservationKind.ROOM, ObservationKind.NOT_EVALUATED, ObservationKind.MOVES)


def problems(
    fleet: Fleet,
    analysis: Analysis,
    profile_findings: tuple[Finding, ...] | None = None,
    interrupt: Interrupt | None = None,
) -> list[Problem]:
    paced = (interrupt or Interrupt()).each
    unseated = {gang.title: gang for gang in fleet.gangs if waits_as_one(gang, analysis)}
    stalled = [gang for gang in fleet.gangs if _is_stalled(gang, fleet.at) and gang.title not in unseated]
    told = {rank.pod.key for gang in (*stalled, *unseated.values()) for rank in gang.ranks if rank.pod}
    told |= {(gang.namespace, name) for gang in (*stalled, *unseated.values()) for name in gang.placeholders}
    found = [*map(_stalled, stalled), *workload_problems(fleet, {gang.title for gang in stalled})]
    found += (_job(gang, analysis, fleet.at) for gang in unseated.values())
    found += _waiting(fleet, analysis, told)
    found += _failures(fleet)
    for pool in paced(fleet.pools):
        for state, resource, has, usual in lacking_fabric(pool):
            text = f"{state.name} offers {has} {resource}, where the rest of its pool offers {usual}"
            gpus, what = state.offer(pool.name).total, f"fewer {resource} than the rest of the pool"
            found.append(of_node(state.name, gpus, what, f"{resource} {pool.name}", text))
    for hold in held_nodes(fleet):
        like = Likeness("node", "tainted by a plan", hold.node)
        found.append(Problem(hold.gpus, hold.text, "node", hold.node, "a hold", hold.command, likeness=like))
    found += (_labels(fleet, pool) for pool in fleet.pools if pool.adopted)
    for state in paced(fleet.nodes.values()):
        found += _node(fleet, state, told)
    found += _profiles(review_profiles(fleet) if profile_findings is None else profile_findings)
    found += _uncounted(fleet)
    return sorted(
        with_rollouts(fleet, paced(fleet.placements()), found), key=lambda problem: (-problem.gpus, problem.key)
    )


def _uncounted(fleet: Fleet) -> Iterator[Problem]:
    nodes: dict[str, list[Node]] = {}
    for info in fleet.snapshot.nodes.values():
        for resource in vendors.uncounted(info.node.allocatable, fleet.rules.gpu_resources):
            nodes.setdefault(resource, []).append(info.node)
    for resource, own in nodes.items():
        names, count = [node.name for node in own], sum(node.allocatable[resource] for node in own)
        text = f"{some(names, 2)}: {count:,} {resource} not counted; name it in the setting gpu_resources"
        yield Problem(0, text, "node", names[0], resource, names=tuple(f"Node/{name}" for name in names))


def _in_common(reason: Reason) -> str:
    """Without the count of restarts, in which pods with one fault differ."""
    if reason.kind is ReasonKind.CRASH_LOOP:
        return "crash loop" + (f" ({reason.subject})" if reason.subject else "")
    return reason_text(reason)


def _stalled(gang: Gang) -> Problem:
    reason = gang.note or next((holdup.reason for holdup in gang.waiting_on), None)
    what = f"{gang.state}: {_in_common(reason)}" if reason else gang.state
    return of_gang(gang, gang.held or gang.unmet, f"{gang.name} {gang_trouble(gang)}", what)


def _job(gang: Gang, analysis: Analysis, at: float) -> Problem:
    holds = f" holds {counted(gang.held, 'gpu')}{' by placeholders' * bool(gang.placeholders)} and" if gang.held else ""
    waits = f"has waited {age(gang.waiting_since, at)}" if gang.waiting_since else "waits"
    why, gpus = job_summary(analysis.jobs[gang.title]), gang.held or (gang.job.gpus if gang.job else 0)
    return of_gang(gang, gpus, f"{gang.name}{holds} {waits}: {why}", why, "pending")


def _failures(fleet: Fleet) -> Iterator[Problem]:
    for gang in fleet.gangs:
        if gang.failed and gang.failed_gpus and fleet.at - (gang.failed_at or fleet.at) < _FAILED_LATELY:
            troubles = (pod_health.trouble(rank.pod) for rank in gang.ranks if rank.pod)
            first = next((f"{each.pod}: {holdup_text(each)}" for each in troubles if each and each.reason.failing), "")
            why = "; ".join(filter(None, (gang.failure, first)))
            when = f" {age(gang.failed_at, fleet.at)} ago" if gang.failed_at else ""
            text = f"{gang.name} failed{when}" + (f": {why}" if why else "")
            yield of_gang(gang, gang.failed_gpus, text, ": ".join(filter(None, ("failed", gang.failure))))


def _is_stalled(gang: Gang, at: float) -> bool:
    if gang.state is GangState.STARTING:
        return gang.held > 0 and at - (gang.waiting_since or at) >= _STARTING_GRACE
    return gang.state not in (GangState.QUEUED, GangState.READY, GangState.FINISHED)


def _waiting(fleet: Fleet, analysis: Analysis, told: set[tuple[str, str]]) -> Iterator[Problem]:
    alike: dict[tuple[str, str, str], list[Waiting]] = {}
    for waiting in fleet.pending:
        verdict = analysis.verdicts.get(waiting.pod.key)
        if waiting.pod.key not in told and not (
            verdict and verdict.verdict == VerdictKind.FITS and _is_new(waiting, fleet.at)
        ):
            why = summary(verdict) if verdict else "no verdict yet"
            alike.setdefault((waiting.pod.namespace, waiting.workload, why), []).append(waiting)
    for (_, workload, why), pods in alike.items():
        oldest = pods[0].pod
        who = f"{oldest.name} has" if len(pods) == 1 else f"{len(pods)} pods of {workload} have"
        preemption = (verdict := analysis.verdicts.get(oldest.key)) and verdict.preemption
        does = f"{'the oldest' if pods[1:] else 'it'} {preemption_text(preemption)}; " if preemption else ""
        scope = "for one of them, " if pods[1:] and verdict and verdict.observed.kind in _ROOM_FOR_ONE else ""
        text = f"{who} waited {age(oldest.created_at, fleet.at)}: {does}{scope}{why}"
        gpus = sum(waiting.count for waiting in pods)
        like = Likeness("waiting workload", why, workload.partition("/")[2] or oldest.name)
        names = tuple("/".join(waiting.pod.key) for waiting in pods)
        yield Problem(gpus, text, "pending", names[0], namespace=oldest.namespace, likeness=like, names=names)


def _is_new(waiting: Waiting, at: float) -> bool:
    return at - (waiting.pod.created_at or 0) < 10


def label_split(pool: Pool) -> str:
    """The pools that labels alone would give, such as `12 + 2`."""
    parts: dict[str | None, int] = {None: len(pool.nodes) - len(pool.adopted)}
    for state in pool.nodes:
        if name := state.offer(pool.name).supply.unlabelled_as:
            parts[name] = parts.get(name, 0) + 1
    return " + ".join(str(count) for count in parts.values() if count)


def label_command(fleet: Fleet, pool: Pool) -> str:
    resource = pool.resources[0].removeprefix(vendors.CLASS_RESOURCE)
    driver = vendors.DEVICE_CLASSES.get(resource, (resource,))[0]
    key = vendors.product_label(vendors.DRIVERS.get(driver) or vendors.vendor_of(resource))
    product = pool.name.partition("/")[0].partition("@")[0]
    return kubectl(fleet.origin, "label", "nodes", "--", *pool.adopted, f"{key}={product}")


def _labels(fleet: Fleet, pool: Pool) -> Problem:
    adopted = [fleet.nodes[name].offer(pool.name) for name in pool.adopted]
    lack = "lacks" if len(adopted) == 1 else "lack"
    text = f"{some(pool.adopted, 2)} {lack} the product label, so selectors see {label_split(pool)} nodes"
    missed = sum(offer.free for offer in adopted) if pool.free is not None else 0
    return Problem(missed, text, "pool", pool.name, "labels", label_command(fleet, pool))


def _node(fleet: Fleet, state: NodeState, told: set[tuple[str, str]]) -> Iterator[Problem]:
    name, host = state.name, state.host
    for offer in state.offers:
        if not offer.open and not all(fault.subject.startswith(HOLD) for fault in host.closures):
            # Holders of a broken node are affected too; those of a cordoned one are not.
            affected = sum(o.total if host.faults else o.unavailable for o in state.offers)
            yield of_node(name, affected, "; ".join(closed_because(host)), "closed")
            break
    unoffered = any(fault.kind in UNOFFERED for fault in host.faults)
    if unoffered and not state.offers:
        yield of_node(name, 0, "; ".join(closed_because(host)), "closed")
    for caution in host.cautions:
        idle = sum(offer.room for offer in state.offers)
        yield of_node(name, idle, fault_text(caution), caution.kind)
    for offer in () if unoffered else state.offers:
        if offer.supply.capacity > offer.supply.allocatable:
            text = f"{name} is degraded: {offer.withdrawn} of {counted(offer.total, offer.supply.unit)} withdrawn"
            what = f"degraded, with {counted(offer.withdrawn, offer.supply.unit)} withdrawn on each"
            yield of_node(name, offer.withdrawn, what, f"withdrawn {offer.supply.pool}", text)
    for note in host.notes:
        yield of_node(name, host.cards or 0, note, note)
    for placement in state.placements:
        if placement.stale:
            text = f"{placement.holder} holds {counted(placement.count, placement.unit)} with no pod"
            yield of_holder(placement, placement.count, text, "holding GPUs with no pod")
        elif late := pod_health.overdue(placement, fleet.at):
            text = f"{placement.pod}: {overdue_text(late)}"
            yield of_holder(placement, placement.count, text, "past its deletion deadline")
        elif placement.trouble and (placement.namespace, placement.pod) not in told:
            young = fleet.at - (placement.placed_at or 0) < _STARTING_GRACE
            reason = placement.trouble.reason
            if reason.failing or (not young and reason.kind is not ReasonKind.TERMINATING):
                text = f"{placement.pod}: {holdup_text(placement.trouble)}"
                yield of_holder(placement, placement.count, text, _in_common(reason))
    if state.report and state.report.cards:
        yield from _activity(fleet, state)


def report_is_fresh(state: NodeState, at: float) -> bool:
    return state.report is not None and not is_silent(state, at)


def _activity(fleet: Fleet, state: NodeState) -> Iterator[Problem]:
    assert state.report is not None
    if not report_is_fresh(state, fleet.at):
        silent = age(state.report.reported_at, fleet.at)
        text = f"{state.name}: its {state.report.source} has been silent for {silent}"
        yield of_node(state.name, 0, f"the {state.report.source} is silent", "silent", text)
        return
    cards = {card.uuid: card for card in state.report.cards}
    for card in state.report.cards:
        if card.faults:
            text = f"{state.name}: {card.uuid or f'GPU {card.index}'} has {', '.join(card.faults)}"
            like = Likeness("gpu", ", ".join(card.faults), f"on {state.name}")
            yield Problem(1, text, "node", state.name, f"fault {card.uuid or card.index}", likeness=like)
    withdrawn = sum(offer.withdrawn for offer in state.offers)
    if (unlisted := unlisted_cards(state.host, state.report)) > withdrawn:
        yield of_node(state.name, unlisted, f"{counted(unlisted, 'gpu')} {DROPPED_OUT}", "unlisted")
    for placement in state.placements:
        starts = filter(None, (cards[uuid].idle_since for uuid in placement.gpus if uuid in cards))
        idle = [fleet.at - max(start, placement.placed_at or 0) for start in starts]
        idle = [seconds for seconds in idle if seconds >= 60 * fleet.rules.idle_minutes]
        if idle and not placement.trouble and not placement.stale:
            unused = f"{counted(len(idle), 'gpu')} idle for {duration(min(idle))}"
            text = f"{placement.pod or placement.workload} holds {unused}"
            yield of_holder(placement, len(idle), text, "holding idle GPUs", "idle")
    # Only where every holder's cards are known can a card be said to have none.
    if fleet.complete and all(p.gpus and p.unit != "slice" for p in state.placements):
        held = {uuid for placement in state.placements for uuid in placement.gpus}
        settled = (card for card in state.report.cards if card.busy_since and fleet.at - card.busy_since >= 60)
        stray = [card.uuid for card in settled if card.uuid and card.uuid not in held]
        if stray and held <= cards.keys():
            text = f"{state.name}: busy but held by nobody: {some(stray, 1)}"
            yield of_node(state.name, len(stray), "GPUs are busy but held by nobody", "stray", text)


def review_profiles(fleet: Fleet) -> tuple[Finding, ...]:
    """Nodes count once, in their first pool, and only where something can profile them."""
    found: list[Finding] = []
    seen: set[str] = set()
    for nodes in (*(pool.nodes for pool in fleet.pools), fleet.nodes.values()):
        members = [s for s in nodes if s.can_be_profiled and s.name not in seen]
        seen.update(state.name for state in members)
        claimed = {
            state.name: (state.host.node.labels.get(vendors.product_label(vendors.NVIDIA)), state.host.cards)
            for state in members
            if state.host.node
        }
        profiles = {state.name: state.report.profile for state in members if state.report}
        found += findings.review(profiles, at=fleet.at, max_age=fleet.rules.profile_max_days * 86400, claimed=claimed)
    return tuple(found)


def _profiles(found: tuple[Finding, ...]) -> Iterator[Problem]:
    for kind, words in (("missing", "never profiled"), ("old", "profiled long ago")):
        if alike := [finding for finding in found if finding.kind == kind]:
            text = f"{some([finding.backend for finding in alike], 2)}: {words}"
            yield Problem(0, text, "profile", alike[0].backend, kind)
    for finding in found:
        if finding.kind not in ("missing", "old"):
            yield of_node(finding.backend, finding.gpus, finding.text, finding.text, kind="profile")
