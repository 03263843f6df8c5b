"""With no kubelet here, the fault proxy answers in the exporter's place."""

import pytest

from tests.backends.storage.command import answer
from tests.backends.storage.watching import Watching, recorded
from tests.support import objects
from tests.support.fault_proxy import status_object
from tests.support.waiting import until

METRICS = b'DCGM_FI_DEV_GPU_UTIL{gpu="3",UUID="GPU-1234",namespace="default",pod="trainer"} 90\n'
SCRAPE = "/proxy/metrics"


@pytest.fixture(autouse=True)
def exporter(control_plane):
    control_plane.create(objects.node("n1"))
    control_plane.create(objects.pod("trainer", 1, "n1"))
    control_plane.create(objects.pod("exporter", 0, "n1", labels={"app": "nvidia-dcgm-exporter"}))


def test_an_exporter_gives_uuids_to_the_history_and_to_one_look(proxy, tmp_path):
    proxy.answer(200, METRICS, match=SCRAPE)
    with Watching(proxy.kubeconfig, tmp_path / "history.db"):
        found = until(lambda: recorded(tmp_path / "history.db", gpu="1234"))
    assert [(p.pod, p.identity_source) for p in found] == [("trainer", "dcgm-exporter")]
    assert answer("snapshot", "--kubeconfig", proxy.kubeconfig)["placements"][0]["gpus"] == ["GPU-1234"]


def test_a_refused_exporter_is_a_warning_for_as_long_as_it_exists(proxy, control_plane):
    proxy.answer(403, status_object(403, "Forbidden", "no"), match=SCRAPE)
    with Watching(proxy.kubeconfig) as watching:
        assert "get on pods/proxy" in until(lambda: watching.fleet.warnings)[0]
        assert (watching.fleet.origin.badge, watching.fleet.pools[0].free) == ("LIVE", 7)
        control_plane.delete("Pod", "exporter")
        until(lambda: not watching.fleet.warnings)


def test_an_exporter_with_no_name_that_we_know_is_a_warning_and_still_names_the_holder(proxy):
    proxy.answer(200, METRICS.replace(b"GPU_UTIL", b"GPU_BUSYNESS"), match=SCRAPE)
    snapshot = answer("snapshot", "--kubeconfig", proxy.kubeconfig)
    assert snapshot["placements"][0]["gpus"] == ["GPU-1234"]
    (warning,) = snapshot["warnings"]
    assert "on n1 gives no metric that Poolwatch knows, only DCGM_FI_DEV_GPU_BUSYNESS" in warning
