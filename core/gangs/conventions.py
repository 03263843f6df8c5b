"""How each system marks the pods of a gang and declares its size. A new system is one entry."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Annotated, Any

from msgspec import Meta, Struct, ValidationError, convert

Spec = Mapping[str, Any]
_Int32 = Annotated[int, Meta(gt=-(2**31), lt=2**31)]
COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
# Not a real annotation: the decoder files `spec.schedulingGroup.podGroupName` under it.
SCHEDULING_GROUP = "spec.schedulingGroup"


class Size(Struct, frozen=True):
    """Ranks by role, each with its pod template if the object has one."""

    roles: tuple[tuple[int, Spec | None], ...]
    minimum: int | None = None
    maximum: int | None = None
    invalid: str | None = None
    # How many gangs of this size the object declares, if it is split into several.
    parts: int | None = None


class Convention(Struct, frozen=True, kw_only=True, dict=True):
    """Keys name a label or an annotation."""

    kind: str
    # The object that declares the gang, as API group and plural, and how to read its size.
    group: str = ""
    plural: str | None = None
    size: Callable[[Spec], Size] | None = None
    # The first of `name_keys` that a pod has names its gang, if the pod also has all of `marks`.
    name_keys: tuple[str, ...] = ()
    marks: tuple[tuple[str, str], ...] = ()
    # Pods with any of these belong to the object without being ranks.
    not_ranks: tuple[tuple[str, str], ...] = ()
    # Splits the pods of one object into several gangs.
    part_key: str | None = None
    # Together these name a rank. A pod that lacks the last one is a rank of its own.
    rank_keys: tuple[str, ...] = ()
    size_key: str | None = None
    # Marks the rank without which the others cannot work.
    lead: tuple[tuple[str, str], ...] = ()
    lead_optional: bool = False
    # Other labels that only a member has. They name no gang, and still pin their pod.
    member_keys: tuple[str, ...] = ()

    @cached_property
    def table(self) -> str:
        return f"{self.kind}.{self.group}"


def whole_number(spec: Spec, key: str) -> int | None:
    try:
        return convert(spec.get(key), _Int32 | None, strict=False)
    except ValidationError:
        raise ValueError(f"`{key}` is not a whole number") from None


def _count(spec: Spec, key: str, default: int) -> int:
    value = whole_number(spec, key)
    return default if value is None else value


def _job(spec: Spec) -> Size:
    parallelism = _count(spec, "parallelism", 1)
    return Size(((min(parallelism, _count(spec, "completions", parallelism)), spec.get("template")),))


def _minicluster(spec: Spec) -> Size:
    size, least, most = _count(spec, "size", 1), _count(spec, "minSize", 0), _count(spec, "maxSize", 0)
    invalid = None
    if size < 1:
        invalid = f"the operator ignores size {size}"
    elif most and most < size:
        invalid = f"maxSize {most} is below size {size}"
    elif least > size:
        invalid = f"minSize {least} is above size {size}"
    return Size(((size, None),), least or None, most or None, invalid)


def _jobset(spec: Spec) -> Size:
    roles = []
    for entry in spec.get("replicatedJobs") or ():
        ((pods, template),) = _job((entry.get("template") or {}).get("spec") or {}).roles
        roles.append((_count(entry, "replicas", 1) * pods, template))
    return Size(tuple(roles))


def _leader_worker_set(spec: Spec) -> Size:
    templates = spec.get("leaderWorkerTemplate") or {}
    worker = templates.get("workerTemplate")
    roles = ((1, templates.get("leaderTemplate") or worker), (_count(templates, "size", 1) - 1, worker))
    return Size(roles, parts=_count(spec, "replicas", 1))


def _replica_specs(field: str) -> Callable[[Spec], Size]:
    def size(spec: Spec) -> Size:
        roles = (spec.get(field) or {}).values()
        return Size(tuple((_count(role, "replicas", 1), role.get("template")) for role in roles))

    return size


def _ray(spec: Spec) -> Size:
    workers = (
        (_count(group, "replicas", _count(group, "minReplicas", 0)) * _count(group, "numOfHosts", 1), group)
        for group in spec.get("workerGroupSpecs") or ()
        if not group.get("suspend")
    )
    head = (1, (spec.get("headGroupSpec") or {}).get("template"))
    return Size((head, *((count, group.get("template")) for count, group in workers)))


def _volcano(spec: Spec) -> Size:
    least = _count(spec, "minMember", 1)
    return Size(((least, None),), minimum=least)


def _native(spec: Spec) -> Size:
    least = _count((spec.get("schedulingPolicy") or {}).get("gang") or {}, "minCount", 1)
    return Size(((least, None),), minimum=least)


_JOBSET, _LWS, _KUBEFLOW = "jobset.sigs.k8s.io/", "leaderworkerset.sigs.k8s.io/", "training.kubeflow.org/"

JOB = Convention(
    kind="Job",
    group="batch",
    plural="jobs",
    size=_job,
    name_keys=("batch.kubernetes.io/job-name", "job-name"),
    rank_keys=(COMPLETION_INDEX,),
)

# Conventions stack, so the outermost come first.
CONVENTIONS = (
    Convention(
        kind="MiniCluster",
        group="flux-framework.org",
        plural="miniclusters",
        size=_minicluster,
        name_keys=("hpa-selector",),
        marks=(("app", "flux-operator"),),
        rank_keys=(COMPLETION_INDEX,),
        lead=((COMPLETION_INDEX, "0"),),
    ),
    Convention(
        kind="JobSet",
        group="jobset.x-k8s.io",
        plural="jobsets",
        size=_jobset,
        name_keys=(_JOBSET + "jobset-name",),
        rank_keys=(_JOBSET + "replicatedjob-name", _JOBSET + "job-index", COMPLETION_INDEX),
        member_keys=(_JOBSET + "jobset-uid", _JOBSET + "replicatedjob-name", _JOBSET + "restart-attempt"),
    ),
    Convention(
        kind="LeaderWorkerSet",
        group="leaderworkerset.x-k8s.io",
        plural="leaderworkersets",
        size=_leader_worker_set,
        name_keys=(_LWS + "name",),
        part_key=_LWS + "group-index",
        rank_keys=(_LWS + "worker-index",),
        size_key=_LWS + "size",
        lead=((_LWS + "worker-index", "0"),),
        member_keys=(_LWS + "group-index",),
    ),
    Convention(
        kind="MPIJob",
        group="kubeflow.org",
        plural="mpijobs",
        size=_replica_specs("mpiReplicaSpecs"),
        name_keys=(_KUBEFLOW + "job-name",),
        marks=((_KUBEFLOW + "operator-name", "mpi-operator"),),
        rank_keys=(_KUBEFLOW + "job-role", _KUBEFLOW + "replica-index"),
        lead=((_KUBEFLOW + "job-role", "launcher"),),
    ),
    Convention(
        kind="PyTorchJob",
        group="kubeflow.org",
        plural="pytorchjobs",
        size=_replica_specs("pytorchReplicaSpecs"),
        name_keys=(_KUBEFLOW + "job-name",),
        rank_keys=(_KUBEFLOW + "replica-type", _KUBEFLOW + "replica-index"),
        lead=((_KUBEFLOW + "replica-type", "master"),),
        lead_optional=True,
    ),
    Convention(
        kind="RayCluster",
        group="ray.io",
        plural="rayclusters",
        size=_ray,
        name_keys=("ray.io/cluster",),
        not_ranks=(("ray.io/node-type", "redis-cleanup"),),
        lead=(("ray.io/node-type", "head"),),
        member_keys=("ray.io/group",),
    ),
    JOB,
    Convention(
        kind="PodGroup",
        group="scheduling.volcano.sh",
        plural="podgroups",
        size=_volcano,
        name_keys=("scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name", "volcano.sh/job-name"),
        rank_keys=("volcano.sh/task-spec", "volcano.sh/task-index"),
    ),
    Convention(
        kind="PodGroup",
        group="kueue.x-k8s.io",
        name_keys=("kueue.x-k8s.io/pod-group-name",),
        rank_keys=("kueue.x-k8s.io/pod-group-pod-index",),
        size_key="kueue.x-k8s.io/pod-group-total-count",
    ),
    Convention(
        kind="PodGroup",
        group="scheduling.k8s.io",
        plural="podgroups",
        size=_native,
        name_keys=(SCHEDULING_GROUP,),
    ),
)

BY_TABLE = {convention.table: convention for convention in CONVENTIONS}
GROUP_KEYS = frozenset(key for convention in CONVENTIONS for key in convention.name_keys)
MEMBER_KEYS = GROUP_KEYS | {key for convention in CONVENTIONS for key in convention.member_keys}
MARK_KEYS = GROUP_KEYS | {
    key for c in CONVENTIONS for key in (*c.rank_keys, c.part_key, c.size_key, *dict(c.lead)) if key
}
