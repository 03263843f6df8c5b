"""The settings that change how the numbers are worked out."""

from typing import Annotated

from msgspec import Meta, Struct

_Positive = Annotated[float, Meta(gt=0)]
_Share = Annotated[float, Meta(ge=0, le=1)]


class CustomGang(Struct, frozen=True, forbid_unknown_fields=True):
    """A gang that no operator declares: pods chosen by label selector or by name."""

    name: str
    namespace: str
    selector: str = ""
    pods: tuple[str, ...] = ()
    size: Annotated[int, Meta(ge=1)] | None = None


class Rules(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    gpu_resources: tuple[str, ...] = ()
    routine_taints: tuple[str, ...] = ()
    health_conditions: tuple[Annotated[str, Meta(pattern="^[^=]+(=(True|False))?$")], ...] = ()
    run_labels: tuple[str, ...] = ()
    movable_owners: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    shared_host_paths: tuple[Annotated[str, Meta(pattern="^/")], ...] = ()
    topology_labels: tuple[str, ...] = ()
    sizes: tuple[Annotated[int, Meta(ge=1, le=4096)], ...] = (1, 2, 4, 8)
    prior: tuple[_Share, ...] = (0.1, 0.1, 0.2, 0.6)
    demand_weight: _Share = 0.7
    pressure_minutes: _Positive = 30
    idle_minutes: _Positive = 30
    profile_max_days: _Positive = 30
    gangs: tuple[CustomGang, ...] = ()

    def __post_init__(self) -> None:
        if not self.sizes or list(self.sizes) != sorted(set(self.sizes)):
            raise ValueError("`sizes` must be a rising list of job sizes")
        if len(self.prior) != len(self.sizes) or abs(sum(self.prior) - 1) > 1e-6:
            raise ValueError("`prior` must have one weight for each of `sizes`, and add up to 1")
