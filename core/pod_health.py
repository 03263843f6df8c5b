"""What keeps a pod from being ready, judged by its containers."""

from poolwatch.core.fleet import Holdup
from poolwatch.core.records import Container, Pod
from poolwatch.core.words import counted

_IMAGE = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError")
_CANNOT_START = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")


def container_state(container: Container) -> str:
    """One word: ready, unverified, done, pull, crash, probe or starting."""
    if container.state == "terminated":
        return "crash" if container.exit_code else "done"
    if container.ready:
        return "unverified" if container.ports and not container.probed else "ready"
    if container.reason in _IMAGE:
        return "pull"
    if container.reason == "CrashLoopBackOff" or container.reason in _CANNOT_START:
        return "crash"
    return "probe" if container.state == "running" and container.probed else "starting"


def container_trouble(container: Container) -> str | None:
    last_exit = f"{container.exit_reason or 'Error'}, exit {container.exit_code}"
    restarts = counted(container.restarts, "restart")
    match container_state(container):
        case "pull":
            return f"cannot pull its image ({container.reason})"
        case "crash" if container.state == "terminated":
            return f"failed ({last_exit})"
        case "crash" if container.reason in _CANNOT_START:
            return f"cannot start ({container.reason})"
        case "crash":
            return f"crash loop ({'' if container.exit_code is None else last_exit + ', '}{restarts})"
        case "probe":
            return "readiness probe is not passing"
        case "starting" if container.state == "running":
            return "still running" if container.role == "init" else "running, not ready"
        case "starting":
            return container.reason or "not started"
    return None


def holdups(pod: Pod, unbound_volume: str | None = None) -> tuple[Holdup, ...]:
    """Empty if the pod is ready, or has succeeded."""
    if pod.phase == "Succeeded":
        return ()
    if pod.node is None and not pod.finished:
        return (Holdup(pod.name, None, _why_unseated(pod, unbound_volume)),)
    if pod.terminating and not pod.finished:
        return (Holdup(pod.name, None, "terminating"),)
    if pod.phase != "Failed" and not any(container.state for container in pod.containers):
        # Some reports give the pod's condition and nothing on its containers.
        if pod.ready or (pod.containers and all(container.ready for container in pod.containers)):
            return ()
        return (Holdup(pod.name, None, "not started"),)

    unready = [(c, trouble) for c in pod.containers if (trouble := container_trouble(c))]
    unready = [(c, trouble) for c, trouble in unready if c.role != "init" or c.state]
    # Until an init container is done or a sidecar has started, those after it only wait their turn.
    first = next((c for c, _ in unready if c.role == "init" or (c.role == "sidecar" and c.state != "running")), None)
    judged = ((c, trouble, container_state(c) in ("pull", "crash")) for c, trouble in unready)
    found = tuple(
        Holdup(pod.name, c.name, trouble, failing=failing)
        for c, trouble, failing in judged
        if first in (None, c) or failing or (first and first.role == "sidecar" and c.state == "running")
    )
    if pod.phase == "Failed":
        failed = Holdup(pod.name, None, f"failed ({pod.reason or 'no reason given'})", failing=True)
        return tuple(holdup for holdup in found if holdup.failing) or (failed,)
    if not found and pod.phase == "Unknown":
        return (Holdup(pod.name, None, "its node does not report"),)
    return found


def _why_unseated(pod: Pod, unbound_volume: str | None) -> str:
    if pod.gates:
        return f"gated by {', '.join(pod.gates)}"
    if pod.unschedulable is None:
        return "not scheduled yet"
    if "unbound" in pod.unschedulable or "persistentvolumeclaim" in pod.unschedulable.lower():
        return f"unbound volume {unbound_volume or ''}".rstrip()
    return "no seat"


def trouble(pod: Pod) -> str | None:
    for holdup in holdups(pod):
        return f"{holdup.container}: {holdup.reason}" if holdup.container else holdup.reason
    for device in pod.devices:
        if device.unhealthy:
            return f"unhealthy GPU {device.id}"
    return None
