import pytest

from tests.support.fault_proxy import FaultProxy


@pytest.fixture
def proxy(control_plane):
    with FaultProxy(control_plane) as proxy:
        yield proxy
