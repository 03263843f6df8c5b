"""What a snapshot of format 2 keeps of quotas and queues. The rules of `bodies` hold here too."""

from poolwatch.backends.storage.formats.bodies import Body, Owner, Record, Requirement, Taint, Toleration


class Limit(Body, frozen=True):
    resource: str
    hard: int
    used: int | None = None
    flavor: str | None = None


class ResourceQuota(Record, frozen=True, kw_only=True):
    limits: tuple[Limit, ...] = ()
    scopes: tuple[Requirement, ...] = ()


class Allowance(Body, frozen=True):
    flavor: str
    resource: str
    nominal: int = 0
    used: int | None = None
    borrowing_limit: int | None = None
    lending_limit: int | None = None


class ResourceGroup(Body, frozen=True):
    resources: tuple[str, ...]
    flavors: tuple[str, ...]


class Cohort(Record, frozen=True, kw_only=True):
    parent: str | None = None
    allowances: tuple[Allowance, ...] = ()


class ClusterQueue(Cohort, frozen=True, kw_only=True):
    groups: tuple[ResourceGroup, ...] = ()
    namespaces: tuple[Requirement, ...] | None = ()
    waiting: int | None = None
    stopped: str | None = None
    strict: bool = False
    preempts: bool = False


class LocalQueue(Record, frozen=True, kw_only=True):
    cluster_queue: str = ""
    stopped: bool = False


class Flavor(Record, frozen=True, kw_only=True):
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    topology: str | None = None


class Topology(Record, frozen=True, kw_only=True):
    levels: tuple[str, ...] = ()


class Workload(Record, frozen=True, kw_only=True):
    owner: Owner | None = None
    queue: str = ""
    priority: int = 0
    active: bool = True
    reserved: bool = False
    admitted: bool = False
    message: str = ""
    flavors: tuple[str, ...] = ()


class VolcanoQueue(Record, frozen=True, kw_only=True):
    limits: tuple[Limit, ...] = ()
    open: bool = True
