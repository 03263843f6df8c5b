"""A real etcd goes back to a backup, and is then wiped, under a running watch."""

import shutil

import pytest

from tests.backends.storage.scene import sql
from tests.backends.storage.watching import SHORT_WATCHES, Watching
from tests.support.control_plane import ControlPlane
from tests.support.objects import node, pod
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def restart(plane, data):
    plane.stop_apiserver()
    plane.daemons.pop("etcd").stop()
    shutil.rmtree(plane.folder / "etcd")
    if data:
        data.rename(plane.folder / "etcd")
    plane._start_etcd()
    plane.start_apiserver()


def test_a_restored_and_a_rebuilt_cluster_are_read_again(tmp_path):
    db = tmp_path / "history.db"

    def shows(cluster, *pods):
        until(lambda: watching.holders() == set(pods) and watching.fleet.origin.badge == "LIVE", timeout=60)
        held = {(cluster, name) for name in pods}
        until(lambda: set(sql(db, "SELECT cluster, pod FROM placements WHERE released_at IS NULL")) == held)

    with ControlPlane(tmp_path / "plane", scheduler=False, controllers=False) as plane:
        for made in (node("n1"), pod("kept", 1, "n1"), pod("revived", 1, "n1")):
            plane.create(made)
        backup = shutil.copytree(plane.folder / "etcd", tmp_path / "backup")
        with Watching(plane.kubeconfig, db, SHORT_WATCHES) as watching:
            until(lambda: watching.recorder.writes)
            # Enough that the restarted server's own writes do not catch up.
            for number in range(200):
                plane.patch("Node", "n1", {"metadata": {"labels": {"tick": str(number)}}})
            plane.create(pod("lost", 1, "n1"))
            plane.delete("Pod", "revived")
            shows(1, "kept", "lost")

            restart(plane, backup)
            shows(1, "kept", "revived")

            restart(plane, None)
            for made in (node("n2"), pod("new", 1, "n2")):
                plane.create(made)
            shows(2, "new")
            assert [*watching.fleet.nodes] == ["n2"]
    assert sql(db, "SELECT pod FROM placements WHERE cluster = 2") == [("new",)]


def test_looking_for_a_restore_does_not_make_the_server_read_every_pod(tmp_path):
    def total(metric):
        lines = plane.kubectl("get", "--raw=/metrics").splitlines()
        return sum(
            float(line.split()[-1]) for line in lines if line.startswith(metric + "{") and 'resource="pods"' in line
        )

    # As a server answers before 1.31, or with an older etcd.
    uncached = ["--watch-cache=false"]
    with ControlPlane(tmp_path, scheduler=False, controllers=False, apiserver_args=uncached) as plane:
        for made in (node("n1"), *(pod(f"p{number}", 1, "n1") for number in range(5))):
            plane.create(made)
        with Watching(plane.kubeconfig, timing=SHORT_WATCHES):
            lists, read = total("apiserver_storage_list_total"), total("apiserver_storage_list_fetched_objects_total")
            until(lambda: total("apiserver_storage_list_total") >= lists + 2)
            assert total("apiserver_storage_list_fetched_objects_total") == read >= 5
