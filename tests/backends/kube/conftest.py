import pytest

from tests.support.control_plane import write_kubeconfig
from tests.support.fault_proxy import FaultProxy


@pytest.fixture
def plane(shared_control_plane):
    """The control plane without a reset, for tests that look at no objects but their own."""
    return shared_control_plane


@pytest.fixture
def proxy(plane):
    with FaultProxy(plane) as proxy:
        yield proxy


@pytest.fixture
def configure(plane, tmp_path):
    """Write the administrator's kubeconfig with another user, or with changes to the cluster."""

    def write(user=None, cluster=None):
        merged = {key: value for key, value in {**plane.cluster, **(cluster or {})}.items() if value}
        return write_kubeconfig(tmp_path / "kubeconfig", merged, user or {"token": plane.token})

    return write
