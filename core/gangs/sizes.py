"""How the object of each system declares its ranks."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct, ValidationError, convert
from msgspec.structs import replace

Spec = Mapping[str, Any]
_Int32 = Annotated[int, Meta(gt=-(2**31), lt=2**31)]


_POD_FIELDS = (
    *("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints", "volumes", "initContainers"),
    *("priorityClassName", "schedulerName", "runtimeClassName", "resourceClaims", "serviceAccountName"),
)


class Replicas(NamedTuple):
    """`copies` Jobs or groups of `pods` pods each."""

    pods: int
    template: Spec | None = None
    copies: int = 1
    stage: int = 0
    # Those of the Job that makes them.
    annotations: Spec | None = None


class Size(Struct, frozen=True):
    roles: tuple[Replicas, ...]
    minimum: int | None = None
    maximum: int | None = None
    invalid: str | None = None
    # How many gangs of this size the object declares, if it is split into several.
    parts: int | None = None
    within: str | None = None
    staged_jobs: int = 0
    doubts: tuple[str, ...] = ()


def whole_number(spec: Spec, key: str) -> int | None:
    try:
        return None if (value := spec.get(key)) is None else convert(value, _Int32, strict=False)
    except ValidationError:
        raise ValueError(f"`{key}` is not a whole number") from None


def count(spec: Spec, key: str, default: int) -> int:
    value = whole_number(spec, key)
    return default if value is None else value


def _label(value: object) -> str | None:
    return value if value and isinstance(value, str) else None


def job(spec: Spec) -> Size:
    parallelism = count(spec, "parallelism", 1)
    return Size((Replicas(min(parallelism, count(spec, "completions", parallelism)), spec.get("template")),))


def replicated(spec: Spec) -> Size:
    if not (spec.get("template") or {}).get("spec"):
        raise ValueError("it has no pod spec")
    return Size((Replicas(count(spec, "replicas", 1), spec["template"]),))


def inside(size: Callable[[Spec], Size], *path: str) -> Callable[[Spec], Size]:
    """For a kind that wraps the spec of another."""
    return lambda spec: size(reduce(lambda outer, key: outer.get(key) or {}, path, spec))


def inference_service(spec: Spec) -> Size:
    """Each component is a pod spec, with its model's container written beside `containers`."""
    roles = []
    for part in filter(None, map(spec.get, ("predictor", "transformer", "explainer"))):
        replicas, workers = max(1, count(part, "minReplicas", 1)), part.get("workerSpec")
        if workers is not None:
            raise ValueError(
                "KServe works out the GPUs of a `workerSpec` from its runtime; explain its pods once they exist"
            )
        models = [
            each | {"name": "kserve-container"}
            for key, each in part.items()
            if isinstance(each, dict) and "resources" in each and key != "batcher"
        ]
        pod = {key: value for key, value in part.items() if key in _POD_FIELDS}
        metadata = {key: part.get(key) for key in ("labels", "annotations")}
        containers = [{"name": each["name"], "resources": each["resources"]} for each in models]
        roles.append(
            Replicas(
                replicas,
                {"metadata": metadata, "spec": pod | {"containers": [*containers, *(part.get("containers") or ())]}},
            )
        )
    return Size(tuple(roles))


def unknown_kind(spec: Spec) -> Size:
    return replace(replicated(spec), doubts=("its operator decides what pods to make of its template",))


def minicluster(spec: Spec) -> Size:
    size, least, most = count(spec, "size", 1), count(spec, "minSize", 0), count(spec, "maxSize", 0)
    invalid = None
    if size < 1:
        invalid = f"the operator ignores size {size}"
    elif most and most < size:
        invalid = f"maxSize {most} is below size {size}"
    elif least > size:
        invalid = f"minSize {least} is above size {size}"
    containers = [{"name": "main", "resources": each.get("resources")} for each in spec.get("containers") or ()]
    pod = spec.get("pod") or {}
    rules = {key: pod[key] for key in ("nodeSelector", "tolerations", "schedulerName") if key in pod}
    template = {"spec": {"containers": containers, **rules}} if containers else None
    return Size((Replicas(size, template),), least or None, most or None, invalid)


def jobset(spec: Spec) -> Size:
    entries = spec.get("replicatedJobs") or ()
    roles: dict[object, Replicas] = {}
    for position, entry in enumerate(entries):
        (pods,) = job((entry.get("template") or {}).get("spec") or {}).roles
        awaited = ((roles.get(each.get("name")), each.get("status")) for each in entry.get("dependsOn") or ())
        stage = max((role.stage + (status == "Complete") for role, status in awaited if role), default=0)
        name, marks = entry.get("name"), ((entry.get("template") or {}).get("metadata") or {}).get("annotations")
        roles[position if name in roles else name] = pods._replace(
            copies=count(entry, "replicas", 1), stage=stage, annotations=marks
        )
    staged = any(entry.get("dependsOn") for entry in entries)
    staged = staged or (spec.get("startupPolicy") or {}).get("startupPolicyOrder") == "InOrder"
    return Size(tuple(roles.values()), staged_jobs=sum(role.copies for role in roles.values()) if staged else 0)


def leader_worker_set(spec: Spec) -> Size:
    templates = spec.get("leaderWorkerTemplate") or {}
    worker = templates.get("workerTemplate")
    roles = (Replicas(1, templates.get("leaderTemplate") or worker), Replicas(count(templates, "size", 1) - 1, worker))
    return Size(roles, parts=count(spec, "replicas", 1))


def replica_specs(field: str) -> Callable[[Spec], Size]:
    def size(spec: Spec) -> Size:
        roles = (spec.get(field) or {}).values()
        return Size(tuple(Replicas(count(role, "replicas", 1), role.get("template")) for role in roles))

    return size


def _ray_workers(group: Spec) -> Replicas:
    asked = max(count(group, "replicas", 0), count(group, "minReplicas", 0))
    return Replicas(
        count(group, "numOfHosts", 1), group.get("template"), min(asked, count(group, "maxReplicas", asked))
    )


def ray(spec: Spec) -> Size:
    workers = (_ray_workers(group) for group in spec.get("workerGroupSpecs") or () if not group.get("suspend"))
    return Size((Replicas(1, (spec.get("headGroupSpec") or {}).get("template")), *workers))


def volcano_job(spec: Spec) -> Size:
    def scheduled(template: Spec | None) -> Spec | None:
        own = {"schedulerName": spec.get("schedulerName") or "volcano"}
        return template and {**template, "spec": own | (template.get("spec") or {})}

    roles = tuple(Replicas(count(t, "replicas", 0), scheduled(t.get("template"))) for t in spec.get("tasks") or ())
    least, total = count(spec, "minAvailable", 0), sum(role.pods for role in roles)
    return Size(roles, minimum=least if 0 < least <= total else total or None, doubts=_network(spec))


def _at_least(least: int, within: object = None) -> Size:
    return Size((Replicas(least),), minimum=least, within=_label(within))


def pod_group(spec: Spec) -> Size:
    least = max(count(spec, "minMember", 1), _fewest(spec, None, spec.get("subGroups") or ()))
    found = _at_least(least, (spec.get("topologyConstraint") or {}).get("requiredTopologyLevel"))
    inner = any(
        (each.get("topologyConstraint") or {}).get("requiredTopologyLevel") for each in spec.get("subGroups") or ()
    )
    return replace(found, doubts=_network(spec) + ("the topology of its subgroups decides",) * inner)


def _network(spec: Spec) -> tuple[str, ...]:
    asked = spec.get("networkTopology")
    return ("its networkTopology decides",) if asked and asked.get("mode", "hard") == "hard" else ()


def _fewest(group: Spec, name: str | None, subgroups: Sequence[Spec]) -> int:
    """KAI's subgroups form a tree. A group needs `minSubGroup` of its children, or else all of them."""
    others = [each for each in subgroups if (each.get("parent") or None) != name]
    sizes = sorted(_fewest(each, each.get("name"), others) for each in subgroups if each not in others)
    return sum(sizes[: count(group, "minSubGroup", len(sizes))]) if sizes else count(group, "minMember", 0)


def pod_gang(spec: Spec) -> Size:
    least = sum(count(group, "minReplicas", 0) for group in spec.get("podgroups") or ())
    return _at_least(least, ((spec.get("topologyConstraint") or {}).get("packConstraint") or {}).get("required"))


def native(spec: Spec) -> Size:
    return _at_least(count((spec.get("schedulingPolicy") or {}).get("gang") or {}, "minCount", 1))
