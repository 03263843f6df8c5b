"""Pods that come and go on the real API server, with a ledger of what really happened."""

import random

from tests.support import objects
from tests.support.waiting import until

NODES = ("n1", "n2", "n3", "n4")
# Few names, so that each is used many times.
NAMES = [f"worker-{number}" for number in range(16)]


def uid_of(placement):
    return placement.key.partition("/")[0]


class Churn:
    """`may_delete` is given a pod's UID."""

    def __init__(self, plane, seed, may_delete=lambda uid: True):
        self.live, self.deleted = {}, set()
        self.may_delete = may_delete
        self._plane, self._random = plane, random.Random(seed)
        for name in NODES:
            plane.create(objects.node(name))
        for name in NAMES[:6]:
            self.create(name)

    def create(self, name):
        pod = objects.pod(name, self._random.choice((1, 2)), self._random.choice(NODES))
        self.live[name] = self._plane.create(pod)["metadata"]["uid"]

    def delete(self, name):
        self._plane.delete("Pod", name)
        self.deleted.add(self.live.pop(name))

    def step(self):
        name = self._random.choice(NAMES)
        if name not in self.live:
            self.create(name)
        elif self.may_delete(self.live[name]):
            self.delete(name)

    def steps(self, count):
        for _ in range(count):
            self.step()

    def until(self, condition):
        return until(lambda: self.step() or condition())
