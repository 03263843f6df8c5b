"""Verdicts and refusals in words."""

from collections.abc import Iterable

from poolwatch.core.model.quantity import describe
from poolwatch.core.model.verdicts import Ground, GroundKind, Refusal, Rule, Verdict
from poolwatch.core.wording.outcomes import fault_text
from poolwatch.core.words import counted, some


def refusal_text(refusal: Refusal) -> str:
    match refusal.rule:
        case Rule.CLOSED:
            return fault_text(refusal.fault) if refusal.fault else "closed"
        case Rule.GPUS:
            return f"{counted(refusal.count, refusal.subject)} short"
        case Rule.RESOURCE:
            return f"{describe(refusal.subject, refusal.count)} short"
        case Rule.NODE_LABEL:
            return f"lacks {refusal.requirement}"
        case Rule.TAINT:
            return f"taint {refusal.taint} not tolerated"


def refusals_text(refusals: Iterable[Refusal]) -> str:
    return ", ".join(map(refusal_text, refusals)) or "has room"


def summary(verdict: Verdict) -> str:
    return _ground(verdict.ground)


def _ground(ground: Ground) -> str:
    place, amount = ground.place, counted(ground.count, ground.unit)
    match ground.kind:
        case GroundKind.NODES_HIDDEN:
            return "the nodes or their devices cannot be read"
        case GroundKind.HOLDERS_HIDDEN:
            return "free GPUs are not known, because not every holder can be read"
        case GroundKind.GATES:
            return f"held back by {some(ground.names)}"
        case GroundKind.NOT_OFFERED:
            return f"no node offers {some(ground.names)}"
        case GroundKind.LARGEST_NODE:
            return f"the largest node has {amount}"
        case GroundKind.LARGEST_MATCHING_NODE:
            return f"the largest matching node has {amount}"
        case GroundKind.NO_MATCH:
            return f"no GPU node matches {some(ground.names)}"
        case GroundKind.ROOM:
            return f"{place} can take it now"
        case GroundKind.NOT_EVALUATED:
            return f"{place} has room, but this is not evaluated: {', '.join(ground.names)}"
        case GroundKind.REFUSED:
            return f"{place}: {refusals_text(ground.refusals)}"
        case GroundKind.MOVES:
            return f"{counted(ground.count, 'move')} would seat it on {place}"
        case GroundKind.NO_MOVES:
            return f"{amount} free in {place}, but no allowed moves seat it"
        case GroundKind.TOO_FEW:
            return f"needs {ground.wanted}, with {amount} free in {place}"
