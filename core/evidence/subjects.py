"""The pod, workload or node that a name means."""

from collections.abc import Iterator
from typing import NamedTuple

from poolwatch.core.errors import PoolwatchError
from poolwatch.core.evidence.family import Family, link_of
from poolwatch.core.model.fleet import Gang
from poolwatch.core.model.kube.described import Link, Name, spells
from poolwatch.core.model.kube.records import Pod
from poolwatch.core.words import near_names, nodes_named, some

# A workload with no pods yet has its trouble in one of these.
_MAKERS = ("Deployment", "StatefulSet", "ReplicaSet", "Job")
_USUAL = ("Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob")
_MOST_TRACED = 40
# Controllers cut a long name short before they add to it.
_STEM = 20


class Subject(NamedTuple):
    link: Link
    pods: tuple[Pod, ...] = ()
    gangs: tuple[Gang, ...] = ()

    @property
    def title(self) -> str:
        """As the screens name it."""
        return f"{self.link.namespace}/{self.link.name}" if self.link.kind == "Pod" else str(self.link)


def of_gang(gang: Gang) -> Subject:
    pods = tuple(rank.pod for rank in gang.ranks if rank.pod)
    return Subject(Link(gang.kind, gang.namespace, gang.name), pods, (gang,))


class NoSuchSubject(PoolwatchError):
    pass


def find(family: Family, namespace: str | None, text: str) -> Subject:
    """From [NAMESPACE/][KIND/]NAME. A pod comes before a gang of its name, and that before a node or another kind."""
    *prefix, name = text.strip().split("/")
    # A file's names can have slashes of their own.
    if pod := family.pods.get(text.partition("/")[::2]):
        return Subject(link_of(pod), (pod,))
    exact = (gang for gang in family.fleet.gangs if gang.title == text) if prefix[1:] else iter(())
    if gang := next(exact, None):
        return of_gang(gang)
    if prefix[:1] == ["Node"] and (node := text.partition("/")[2]) in family.fleet.nodes:
        return Subject(Link("Node", "", node))
    if len(prefix) > 2 or not name or not all(prefix):
        raise PoolwatchError(f"Cannot read the name {text!r}: give [NAMESPACE/][KIND/]NAME")
    readings = [Link(prefix[1], prefix[0], name)] if prefix[1:] else [Link("".join(prefix), namespace, name)]
    readings += [Link("", prefix[0], name)] if len(prefix) == 1 else []
    for tier in (_pods, _gangs, _nodes, _workloads, _others):
        for asked in readings:
            found = {each.link.key: each for each in tier(family, name, asked) if _is(asked, each.link)}
            if len(found) > 1:
                titles = sorted(each.title for each in found.values())
                raise PoolwatchError(f"Several are named {text}: {some(titles, 5)}. Give one of these in full")
            for each in found.values():
                return each if each.pods or each.gangs or each.link.kind == "Node" else _with_pods(family, each.link)
    raise NoSuchSubject(_nothing(family, namespace, text, name))


def _is(asked: Link, found: Link) -> bool:
    in_scope = asked.namespace in (None, found.namespace) or not found.namespace
    return in_scope and (not asked.kind or spells(asked.kind, found.kind))


def _pods(family: Family, name: str, _asked: Link) -> Iterator[Subject]:
    return (Subject(link_of(pod), (pod,)) for key, pod in family.pods.items() if key[1] == name)


def _gangs(family: Family, name: str, _asked: Link) -> Iterator[Subject]:
    return (of_gang(gang) for gang in family.fleet.gangs if gang.name == name)


def _nodes(family: Family, name: str, _asked: Link) -> Iterator[Subject]:
    names = nodes_named(name, {*family.fleet.nodes, *family.fleet.snapshot.nodes})
    return (Subject(Link("Node", "", each)) for each in names)


def _workloads(family: Family, name: str, _asked: Link) -> Iterator[Subject]:
    known = {(namespace, workload) for (namespace, _), workload in family.workload_of.items()}
    known |= {(each.namespace, each.workload) for each in family.fleet.setbacks}
    known |= {(each.namespace, each.workload) for each in family.fleet.placements() if not each.pod}
    links = (Link(workload.partition("/")[0], namespace, workload.partition("/")[2]) for namespace, workload in known)
    return (Subject(link) for link in links if link.name == name and link.kind != "Pod")


def _others(family: Family, name: str, asked: Link) -> Iterator[Subject]:
    """Where an owner and what it makes share their name, the owner is meant."""
    dossier, found = family.dossier, dict[Name, Link]()
    for pod in _likely(family, asked):
        above = [link for link in family.owners(pod) if link.name == name and _is(asked, link)]
        found.update((link.key, link) for link in above[-1:])
    if asked.kind or not found:
        for kind in (asked.kind,) if asked.kind else _USUAL:
            dossier.find(asked._replace(kind=kind))
        known = dossier.find(asked)
        tops = [each for each in known if asked.kind or all(owner.name != name for owner in each.owners)]
        telling = [each for each in tops if each.statements]
        found.update((each.link.key, each.link) for each in (tops if asked.kind else telling or tops))
    return map(Subject, found.values())


def _likely(family: Family, link: Link) -> list[Pod]:
    """One pod of each owner. Tracing a pod's owners takes reads, so on a cluster only those that bear the name."""
    near = (pod for pod in family.pods.values() if pod.owner and link.namespace in (None, "", pod.namespace))
    if not family.dossier.whole:
        near = (pod for pod in near if link.name[:_STEM] in pod.name or link.name in pod.labels.values())
    found = [*{(pod.namespace, pod.owner): pod for pod in near}.values()]
    return found if family.dossier.whole else found[:_MOST_TRACED]


def _with_pods(family: Family, link: Link) -> Subject:
    chains = [(pod, {each.key[::2] for each in family.owners(pod)}) for pod in _likely(family, link)]
    owners = {(pod.namespace, pod.owner) for pod, chain in chains if link.key[::2] in chain}
    workload, kind = f"{link.kind}/{link.name}", link.kind.lower()

    def belongs(pod: Pod) -> bool:
        labelled = any(value == link.name and key.lower().endswith(f"/{kind}") for key, value in pod.labels.items())
        return labelled or (pod.namespace, pod.owner) in owners or family.workload_of.get(pod.key) == workload

    near = (pod for pod in family.pods.values() if link.namespace in ("", pod.namespace))
    pods = tuple(sorted(filter(belongs, near), key=lambda pod: pod.key))
    if link.namespace and not pods:
        for maker in _MAKERS:
            family.dossier.find(Link(maker, link.namespace, ""))
    below = {link.key, *(child.link.key for child in family.dossier.children(link))}
    own = {id(family.gang_of.get(pod.key)) for pod in pods}
    gangs = (g for g in family.fleet.gangs if id(g) in own or (g.kind, g.namespace, g.name) in below)
    return Subject(link, pods, tuple(gangs))


def _nothing(family: Family, namespace: str | None, text: str, name: str) -> str:
    fleet = family.fleet
    known = (*map("/".join, family.workload_of), *(gang.title for gang in fleet.gangs), *fleet.nodes)
    unread = f" ({'; '.join(why)})" if (why := sorted(set(family.dossier.refused.values()))[:2]) else ""
    where = f" in {namespace}" if namespace else ""
    return (
        f"No pod, workload or node is named {text}{where}{unread}. {near_names(name, known)} For"
        " what has ended, see `poolwatch history`."
    )
