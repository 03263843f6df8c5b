"""Reading a list in runs of items gives what reading it one item at a time does."""

import json

import pytest

from benchmarks.rig.layout import lay_out
from benchmarks.rig.manifests import pod_manifest
from poolwatch.backends.decoding.json_stream import BrokenJson, Item, JsonSplitter
from poolwatch.backends.decoding.kinds import POD, MalformedObject


def listing(pods):
    items = [{key: pod[key] for key in ("metadata", "spec", "status")} for pod in pods]
    return json.dumps({"kind": "PodList", "items": items}, separators=(",", ":")).encode()


@pytest.fixture
def pods():
    return [pod_manifest(pod, 1.8e9) for pod in lay_out(100, 1500).pods[::15]]


def read(data, chunk, in_runs):
    found, runs = [], []

    def take_run(run):
        runs.append(decoded := POD.decode_array(run))
        found.extend(decoded or ())
        return decoded is not None

    splitter = JsonSplitter(take_run=take_run if in_runs else None)
    for start in [*range(0, len(data), chunk), None]:
        for piece in splitter.finish() if start is None else splitter.feed(data[start : start + chunk]):
            try:
                found.append(POD.decode(piece.raw) if isinstance(piece, Item) else piece)
            except MalformedObject as error:
                found.append(str(error))
    return found, runs


@pytest.mark.parametrize("chunk", [999, 20_000, 1 << 20])
@pytest.mark.parametrize("flaw", [None, "malformed", "nested"])
def test_runs_equal_single_items(pods, chunk, flaw):
    for pod in pods[4::9]:
        if flaw == "malformed":
            pod["spec"] = {"containers": 7}
        elif flaw == "nested":
            pod["status"]["others"] = [{"metadata": {"name": "inner"}, "spec": {}}] * 300
    found, runs = read(listing(pods), chunk, in_runs=True)
    assert found == read(listing(pods), chunk, in_runs=False)[0]
    assert len(found) == len(pods) + 1
    if chunk == 20_000:
        assert any(runs)
        assert (None in runs) == bool(flaw)


def test_broken_json_within_a_run_is_refused(pods):
    with pytest.raises(BrokenJson):
        read(listing(pods).replace(b'"qosClass":', b'"qosClass"', 1), 1 << 20, in_runs=True)
