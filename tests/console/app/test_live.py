"""The running console against a real control plane."""

import json
import sqlite3
from contextlib import closing

from poolwatch.backends.storage.history.database import default_path
from tests.console.app.driving import console as open_console
from tests.support.control_plane import write_kubeconfig
from tests.support.daemons import free_ports
from tests.support.fault_proxy import FaultProxy
from tests.support.objects import claim, device_class, node, pod, resource_slice
from tests.support.waiting import until

UUIDS = [f"GPU-{digit * 8}-0000-4000-8000-000000000000" for digit in "abcd"]
WIDE = (150, 30)


def watching(kubeconfig, **flags):
    return open_console(kubeconfig=str(kubeconfig), size=WIDE, **flags)


async def test_the_scheduler_places_pods_and_a_claim_and_the_console_shows_them_come_and_go(control_plane):
    plane = control_plane
    for made in (node("plugin"), node("dra", gpus=0, product=None), device_class(), resource_slice("dra", UUIDS)):
        plane.create(made)
    async with watching(plane.kubeconfig) as console:
        await console.sees("test LIVE", "12 GPUs 0 held 12 free")
        await console.press("3")
        plane.create(claim("two", 2))
        plane.create(pod("by-claim", 0, resourceClaims=[{"name": "gpu", "resourceClaimName": "two"}]))
        plane.create(pod("by-plugin", 3))
        await console.sees("5 held 7 free", "default/by-plugin Pod/by-plugin plugin H100 3 unknown")

        results = plane.get("ResourceClaim", "two")["status"]["allocation"]["devices"]["results"]
        allocated = [UUIDS[int(result["device"].removeprefix("gpu-"))] for result in results]
        await console.press("slash", *"by-claim", "enter")
        await console.sees("default/by-claim holds 2 GPUs on dra", *allocated, "from claim")

        for name in ("by-claim", "by-plugin"):
            plane.delete("Pod", name)
        await console.sees("0 held 12 free", "No GPU is held")
        await console.press("7", "slash", *allocated[1][:12], "enter")
        await console.sees("default/by-claim from", "(deleted)")
    with closing(sqlite3.connect(default_path())) as db:
        ((gpus, released),) = db.execute("SELECT gpus, released_at FROM placements WHERE pod = 'by-claim'")
    assert json.loads(gpus) == allocated and released


async def test_while_the_server_is_away_the_last_data_stays_and_then_catches_up(control_plane):
    control_plane.create(node("a"))
    control_plane.create(pod("first", 2, on="a"))
    with FaultProxy(control_plane) as proxy:
        async with watching(proxy.kubeconfig) as console:
            await console.sees("LIVE", "2 held")
            until(lambda: proxy.open_watches("/pods"))
            proxy.bad_gateway()
            proxy.cut()
            await console.sees("STALE", "2 held", "The last data is shown", "502")
            control_plane.delete("Pod", "first")
            proxy.heal()
            await console.sees("LIVE", "0 held 8 free")


async def test_with_pods_readable_in_one_namespace_free_is_unknown(control_plane):
    plane = control_plane
    for made in (node("a"), node("b"), pod("mine", 2, "a", "team"), pod("theirs", 4, "b")):
        plane.create(made)
    plane.kubeconfig_for("narrow", [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch"]}])
    limited = plane.kubeconfig_for(
        "narrow", [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}], "team"
    )
    async with watching(limited) as console:
        await console.sees("16 GPUs 2+ held free unknown", "No permission to list pods outside namespace team")
        await console.press("f")
        await console.sees("are unknown, because not every holder can be read")
        await console.press("3", "enter", "l")
        await console.sees("No permission to get pods/log in team")


async def test_a_key_switches_context_and_a_dead_one_gives_way(control_plane, tmp_path, monkeypatch):
    control_plane.create(node("a"))
    dead = {**control_plane.cluster, "server": f"https://127.0.0.1:{free_ports(1)[0]}"}
    files = [
        write_kubeconfig(tmp_path / name, cluster, {"token": control_plane.token}, context=name)
        for name, cluster in (("staging", control_plane.cluster), ("prod", control_plane.cluster), ("gone", dead))
    ]
    monkeypatch.setenv("KUBECONFIG", ":".join(map(str, [tmp_path / "missing", *files])))
    async with open_console(size=WIDE) as console:
        await console.sees("poolwatch staging LIVE")
        await console.press("c", "slash", *"prod", "enter", "enter")
        await console.sees("poolwatch prod LIVE", "8 free")
        await console.press("c", "slash", *"gone", "enter", "enter")
        await console.sees("Cannot switch to gone", "poolwatch prod LIVE", "8 free")
