"""Diagnostics on this host, through stand-ins for NVML and `dcgmi`."""

import json
import os

import pytest

from poolwatch.backends.diagnostics.order import Order
from poolwatch.engine.diagnosing import refusals
from tests.console.app.driving import console, saved, still_demo
from tests.support import dcgm, nvml
from tests.support.installed import in_process
from tests.support.objects import fleet_of, node, pod

TWO = (nvml.Gpu(), nvml.Gpu())
FAILED = {"status": "Fail", "warnings": [dcgm.ERROR]}


@pytest.fixture
def test_host(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def run(found, status=0, gpus=TWO, level=2, settings=""):
        for name, value in nvml.environment(tmp_path, gpus).items():
            monkeypatch.setenv(name, value)
        dcgm.install(tmp_path, found, status, len(gpus))
        (tmp_path / "settings.toml").write_text(f"[diagnostics]\n{settings}")
        done = in_process(
            "profile", "--local", f"--diag={level}", "--format=json", "--settings", tmp_path / "settings.toml"
        )
        return done.returncode, json.loads(done.stdout)[0]

    return run


def open_faults():
    found = json.loads(in_process("faults", "--local", "--format=json").stdout)
    return [(each["gpu"], each["kind"]) for each in found if not each["ended_at"]]


@pytest.mark.parametrize("release", [3, 4])
@pytest.mark.parametrize(
    ("odd", "passed", "result"),
    [
        (None, True, "pass"),
        (FAILED, False, "fail"),
        (FAILED | {"status": "Pass"}, False, "fail"),
        ({"status": "Skip"}, None, "skip"),
        ({"status": "Fail", "warnings": [dcgm.ERROR | {"error_category": 4}]}, None, "error"),
    ],
)
def test_only_a_pass_on_every_card_is_fit(test_host, release, odd, passed, result):
    status, found = test_host(dcgm.report(release, odd=odd), 226 * (passed is False))
    assert (status, found["fit"], found["diagnostic"]["passed"]) == (0 if passed else 3, passed, passed)
    tests = {(each["name"], each["gpu"]): each for each in found["diagnostic"]["tests"]}
    assert tests["memory", nvml.uuid_of(1)]["result"] == result
    assert tests["pcie", nvml.uuid_of(0)]["figures"] == {"GPU to host GB/s": 52.4}
    assert open_faults() == [(nvml.uuid_of(1), "diagnostic")] * (passed is False)


def test_a_tool_that_fails_is_no_bad_card(test_host):
    for found, status in (
        ({"DCGM Diagnostic": {"runtime_error": "no host engine"}}, 226),
        ("Segmentation fault", 139),
        (dcgm.report(), 226),
    ):
        code, told = test_host(found, status)
        assert (code, told["fit"], open_faults()) == (3, None, [])
    assert "did not end" in test_host(None, settings="timeout_minutes = 0.01")[1]["reasons"][0]
    assert test_host(dcgm.report(odd={"status": "Skip"}), settings='skippable = ["memory"]')[0] == 0


def test_a_failure_stands_until_that_test_passes(test_host):
    test_host(dcgm.report(odd=FAILED))
    shorter = dcgm.report()
    del shorter["DCGM Diagnostic"]["test_categories"][1]
    status, found = test_host(shorter, level=1)
    assert (status, found["diagnostic"]["passed"], found["reasons"]) == (3, True, ["GPU 1 failed memory"])
    assert test_host(dcgm.report())[0] == 0 and not open_faults()


def test_a_slow_card_stands_out_from_its_peers_or_its_own_past(test_host):
    assert test_host(dcgm.report(cards=1), gpus=[nvml.Gpu()])[0] == 0
    assert "33% of its own earlier" in test_host(dcgm.report(cards=1, slow=0), gpus=[nvml.Gpu()])[1]["reasons"][0]
    assert (
        "GPU 2 has 33% of its peers' GPU to host GB/s (17.2)"
        in test_host(dcgm.report(cards=4, slow=2), gpus=[nvml.Gpu()] * 4)[1]["reasons"]
    )


@pytest.mark.parametrize(
    ("gpu", "said"),
    [
        (nvml.Gpu(fabric_status=999), "NVLink fabric"),
        (nvml.Gpu(recovery_action=1), "reset"),
        (nvml.Gpu(throttle_bits=0x40), "throttled"),
    ],
)
def test_an_open_fault_outweighs_a_pass(test_host, gpu, said):
    status, found = test_host(dcgm.report(), gpus=[nvml.Gpu(), gpu])
    assert (status, found["diagnostic"]["passed"]) == (3, True) and said in found["reasons"][0]


@pytest.mark.parametrize(
    ("objects", "said"),
    [
        ([node("n1"), pod("train", 1, "n1")], "busy with default/train"),
        (
            [node("n1", 32, labels={"nvidia.com/gpu.replicas": "4", "nvidia.com/gpu.count": "8"})],
            "shared or partitioned",
        ),
        ([node("n1", 0, resources={"nvidia.com/mig-1g.10gb": "7"})], "shared or partitioned"),
        ([node("n1", 0, resources={"amd.com/gpu": "8"})], "only NVIDIA"),
    ],
)
def test_a_node_that_it_cannot_have_to_itself_is_refused(objects, said):
    fleet = fleet_of(*objects)
    assert said in next(refusals(fleet, fleet.nodes["n1"], Order(1, 60)))


def test_read_only_refuses():
    done = in_process("profile", "--demo", "h100-08", "--diag=1", "--read-only")
    assert done.returncode == 1 and "read-only" in done.stderr


async def test_profiles_tells_of_nodes_that_have_no_agent(tmp_path):
    drivers = ("580.82.07", "580.82.07", "570.172.08")
    nodes = [
        node(f"n{n}", labels={"nvidia.com/cuda.driver-version.full": each, "nvidia.com/gpu.memory": "81559"})
        for n, each in enumerate(drivers)
    ]
    nodes[0]["status"]["allocatable"]["nvidia.com/gpu"] = "7"
    async with saved(tmp_path, *nodes, size=(130, 24)) as console:
        await console.press("6")
        await console.sees(
            "n0 H100 80 GiB 580.82.07 ? never not fit: 1 of 8 GPUs withdrawn", "its pool mostly has driver 580.82.07"
        )


async def test_the_console_shows_a_slow_card_and_refuses_a_busy_node():
    async with still_demo(size=(100, 40)) as screen:
        await screen.press("6", "slash")
        await screen.type("h100-09")
        await screen.press("enter", "p", "g")
        await screen.sees("Test h100-09", "level 1", "Left out: h100-09, as it is busy with")
        await screen.press("escape", "enter")
        await screen.sees("h100-09 is not fit: GPU 3 has 24% of its peers'", "DIAGNOSTIC, LEVEL 3, 3d AGO, SIMULATED")


async def test_the_console_tests_this_host(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    for name, value in nvml.environment(tmp_path, [nvml.Gpu(), nvml.Gpu(mig=1, mig_instances=2)]).items():
        monkeypatch.setenv(name, value)
    dcgm.install(tmp_path, dcgm.report(odd=FAILED))
    async with console(local=True, size=(120, 40)) as screen:
        await screen.press("6", "p", "g", "g", "enter")
        await screen.sees("is not fit: GPU 1 failed memory", "A memory mismatch")
        await screen.press("escape", "p", "enter")
        await screen.sees("1 of 1 done")
        await screen.press("escape", "enter")
        await screen.sees("GPU 1: 1g.10gb MIG-0, 1g.10gb MIG-1")
        await screen.press("1")
        await screen.sees("GPU 1 failed memory")
