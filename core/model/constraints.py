"""What a pod needs of a node, and the scheduler's rules for matching the two."""

from collections.abc import Mapping

from msgspec import Struct


class Value(Struct, frozen=True, omit_defaults=True, gc=False):
    """Base of the immutable values."""


NODE_NAME = "metadata.name"


class Requirement(Value, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def holds(self, found: str | None) -> bool:
        match self.operator:
            case "In":
                return found in self.values
            case "NotIn":
                return found not in self.values
            case "Exists":
                return found is not None
            case "DoesNotExist":
                return found is None
            case "Gt" | "Lt":
                try:
                    have, bound = int(found or ""), int(self.values[0])
                except (ValueError, IndexError):
                    return False
                return have > bound if self.operator == "Gt" else have < bound
        return False

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        return f"{self.key} {self.operator} {','.join(self.values)}".rstrip()


Selector = tuple[Requirement, ...]
Alternatives = tuple[Selector, ...]


def selects(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(requirement.holds(labels.get(requirement.key)) for requirement in selector)


class Taint(Value, frozen=True):
    key: str
    value: str = ""
    effect: str = ""

    @property
    def blocks(self) -> bool:
        return self.effect in ("NoSchedule", "NoExecute")

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


class Toleration(Value, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def covers(self, taint: Taint) -> bool:
        if (self.effect and self.effect != taint.effect) or (self.key and self.key != taint.key):
            return False
        return self.operator == "Exists" or (self.operator == "Equal" and self.value == taint.value)


class Constraints(Value, frozen=True, cache_hash=True):
    """Where a pod may go. Each entry of `affinity` needs one of its alternatives to hold."""

    affinity: tuple[Alternatives, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    unevaluated: tuple[str, ...] = ()

    def unmet(self, node: str, labels: Mapping[str, str]) -> Selector:
        """The requirements that keep the pod off a node, by the alternative that comes closest."""
        unmet: list[Requirement] = []
        for alternatives in self.affinity:
            failures = [
                [r for r in terms if not r.holds(node if r.key == NODE_NAME else labels.get(r.key))]
                for terms in alternatives
            ]
            failures = failures or [[Requirement("an empty node affinity", "")]]
            unmet.extend(min(failures, key=lambda failed: len(failed)))
        return tuple(unmet)

    def untolerated(self, taints: tuple[Taint, ...]) -> tuple[Taint, ...]:
        return tuple(t for t in taints if t.blocks and not any(o.covers(t) for o in self.tolerations))


class Need(Value, frozen=True, cache_hash=True):
    """What the scheduler charges a pod, by resource, and where it may go. Equal pods share one."""

    requests: tuple[tuple[str, int], ...] = ()
    constraints: Constraints = Constraints()

    def of(self, resource: str) -> int:
        for name, count in self.requests:
            if name == resource:
                return count
        return 0
