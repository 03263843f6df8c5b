"""Pins, faults and hold-ups in words."""

from poolwatch.core.model.fleet import Fleet, Gang, Host
from poolwatch.core.model.kube.quantity import describe
from poolwatch.core.model.outcomes import Fault, FaultKind, Holdup, Overdraft, Pin, PinKind, Reason, ReasonKind
from poolwatch.core.words import counted, duration

# A heading under which like pins are added up, and the detail.
_PINS = {
    PinKind.NO_CONTROLLER: ("no controller", ""),
    PinKind.DAEMON_SET: ("DaemonSet", ""),
    PinKind.JOB: ("Job", ""),
    PinKind.OTHER_OWNER: ("owner", "a {} is not known to recreate it"),
    PinKind.TERMINATING: ("terminating", ""),
    PinKind.GANG_MEMBER: ("gang member", "{}"),
    PinKind.ANNOTATION: ("annotation", "{}"),
    PinKind.KEPT: ("kept", "{}"),
    PinKind.BUDGET: ("disruption budget", "{} allows none"),
    PinKind.SEVERAL_BUDGETS: ("disruption budget", "several select it, which eviction refuses"),
    PinKind.NO_REPLACEMENT: ("no replacement", "{}"),
    PinKind.LOCAL_VOLUME: ("local volume", "{}"),
    PinKind.SHARED_CLAIM: ("shared claim", ""),
    PinKind.SHARED_DEVICE: ("shared device", ""),
    PinKind.NOT_EVALUATED: ("not evaluated", "{}"),
    PinKind.NOWHERE_ELSE: ("its own rules", "no other node of the pool admits it"),
    PinKind.UNFIT_NODE: ("unfit node", "no room is made on a node that a diagnostic found wanting"),
    PinKind.NO_POD: ("claim with no pod", ""),
    PinKind.NOT_RECORDED: ("not recorded", ""),
}
_FAULTS = {
    FaultKind.NOT_READY: "not ready",
    FaultKind.PRESSURE: "impaired: {subject}",
    FaultKind.OUT_OF_SERVICE: "out of service",
    FaultKind.LEAVING: "leaving: {subject}",
    FaultKind.STARTING: "starting: {subject}",
    FaultKind.REJECTIONS: "suspect: its last {count} GPU pods failed with {subject}",
    FaultKind.CONDITION: "unhealthy: {subject}",
    FaultKind.REJECTS_LARGE: "its kubelet keeps rejecting pods of {count} or more GPUs with {subject}",
    FaultKind.UNOFFERED: "its cards are not offered: {subject}",
    FaultKind.DRIVER_UPGRADE: "its cards are not offered during a driver upgrade: {subject}",
    FaultKind.MIG_CHANGE: "its cards are not offered during a MIG change: {subject}",
    FaultKind.CORDONED: "cordoned",
    FaultKind.TAINTED: "taint {subject}",
}
_REASONS = {
    ReasonKind.IMAGE: "cannot pull its image ({})",
    ReasonKind.CANNOT_START: "cannot start ({})",
    ReasonKind.PROBE: "readiness probe is not passing",
    ReasonKind.INIT_RUNNING: "still running",
    ReasonKind.RUNNING_UNREADY: "running, not ready",
    ReasonKind.UNHEALTHY_GPU: "unhealthy GPU {}",
    ReasonKind.TERMINATING: "terminating",
    ReasonKind.NODE_SILENT: "its node does not report",
    ReasonKind.GATED: "gated by {}",
    ReasonKind.UNTRIED: "not scheduled yet",
    ReasonKind.UNBOUND_VOLUME: "unbound volume {}",
    ReasonKind.NO_SEAT: "no node yet",
    ReasonKind.NO_SUCH_POD: "no such pod",
    ReasonKind.INVALID: "{}",
    ReasonKind.SUCCEEDED: "succeeded",
    ReasonKind.FAILED: "failed",
    ReasonKind.LEAD_FINISHED: "the lead has finished, and the others cannot work without it",
    ReasonKind.REFUSED: "the API server refuses it: {}",
    ReasonKind.STOPPED: "stopped",
    ReasonKind.REMOTE: "runs in another cluster",
    ReasonKind.SUSPENDED: "suspended",
    ReasonKind.IN_QUEUE: "waits in queue {}",
    ReasonKind.ALL_GATED: "gated",
    ReasonKind.NONE_SEATED: "no rank has a node yet",
    ReasonKind.RECORDED: "{}",
    ReasonKind.RECORDED_FAILURE: "{}",
}


def pin_heading(kind: PinKind) -> str:
    return _PINS[kind][0]


def pin_text(pin: Pin | None) -> str:
    heading, detail = _PINS[pin.kind] if pin else ("", "")
    return f"{heading}: {detail.format(pin.subject)}" if pin and detail else heading


def fault_text(fault: Fault) -> str:
    return _FAULTS[fault.kind].format(subject=fault.subject, count=fault.count)


def closed_because(host: Host) -> list[str]:
    return [*map(fault_text, host.closures)]


def reason_text(reason: Reason | None) -> str:
    if reason is None:
        return ""
    last_exit = f"{reason.subject or 'Error'}, exit {reason.exit_code}"
    match reason.kind:
        case ReasonKind.EXITED:
            return f"failed ({last_exit})"
        case ReasonKind.CRASH_LOOP:
            return (
                f"crash loop ({'' if reason.exit_code is None else last_exit + ', '}{counted(reason.count, 'restart')})"
            )
        case ReasonKind.WAITING:
            return reason.subject or "not started"
        case ReasonKind.POD_FAILED:
            return f"failed ({reason.subject or 'no reason given'})"
        case ReasonKind.NO_PODS:
            return f"no pod for {counted(reason.count, 'rank')}" + (f" ({reason.subject})" if reason.subject else "")
        case ReasonKind.QUOTA:
            return f"quota {reason.subject} {_overdraft(reason.overdraft) if reason.overdraft else 'is used up'}"
    return _REASONS[reason.kind].format(reason.subject).rstrip() + (f": {reason.said}" if reason.said else "")


def _overdraft(over: Overdraft) -> str:
    counts = (max(0, over.hard - (over.used or 0)), over.hard, over.each, over.enough)
    left, hard, each, enough = (str(n) if over.is_gpu else describe(over.resource, n) for n in counts)
    if over.used is None:
        return f"allows {hard} and its pods need {enough}"
    return f"has {left} of {hard} left and each pod needs {each}; {over.resource}={enough} would admit all"


def holdup_text(holdup: Holdup | None) -> str:
    """Within one pod."""
    return ": ".join(filter(None, (holdup.container, reason_text(holdup.reason)))) if holdup else ""


def _who(holdup: Holdup) -> str | None:
    return f"rank {holdup.rank}" if holdup.rank else holdup.pod


def gang_summary(gang: Gang) -> str:
    if gang.note or not gang.waiting_on:
        return reason_text(gang.note)
    return ": ".join(filter(None, (_who(gang.waiting_on[0]), holdup_text(gang.waiting_on[0]))))


def gang_trouble(gang: Gang) -> str:
    """Completes a sentence that starts with the gang's name."""
    if gang.note or not gang.waiting_on:
        return f"is {gang.state}: {gang_summary(gang)}" if gang.note else f"is {gang.state}"
    return f"{'waits on' if _who(gang.waiting_on[0]) else 'has'} {gang_summary(gang)}"


def no_pools(fleet: Fleet) -> str:
    if "Node" in fleet.origin.unreadable:
        return "Nodes cannot be read, so there are no pools."
    return "No node offers a GPU." if fleet.snapshot.nodes or not fleet.snapshot.whole else "The data has no nodes."


def overdue_text(late: float) -> str:
    return f"still terminating, {duration(late)} past its deletion deadline"
