"""What people attach to tickets."""

import gzip
import io
import json
import tarfile
import zipfile

import pytest
import yaml

from poolwatch.backends.files import limits, pasted
from poolwatch.backends.files.dump import Dump
from poolwatch.core.errors import PoolwatchError
from tests.backends.files.forms import JSON, LIST, NODES, PODS, load, write
from tests.support.objects import node, pod


def bare(objects):
    return [{key: value for key, value in each.items() if key not in ("kind", "apiVersion")} for each in objects]


def typed(kind, objects):
    return json.dumps({"kind": f"{kind}List", "apiVersion": "v1", "items": bare(objects)}, indent=4)


GHOST = json.dumps(pod("from-a-log", 1, "n1"))
LAYOUTS = {
    "cluster-info": {
        "nodes.json": typed("Node", NODES),
        "default/pods.json": typed("Pod", PODS),
        "default/events.json": typed("Event", []),
        "default/a/logs.txt": GHOST,
    },
    "must-gather": {
        **{f"x/core/nodes/{each['metadata']['name']}.yaml": "---\n" + yaml.dump(each) for each in NODES},
        "x/namespaces/default/core/pods.yaml": yaml.dump({"apiVersion": "v1", "items": PODS, "kind": "PodList"}),
        "x/namespaces/default/pods/a/a.yaml": yaml.dump(PODS[0]),
        "x/namespaces/default/pods/a/main/logs/current.log": GHOST,
        "x/audit-2026.log.gz": GHOST,
        "timestamp": "2026-12-01 10:00:00",
        "empty": "",
    },
    "support-bundle": {
        "b/cluster-resources/nodes.json": json.dumps(bare(NODES)),
        "b/cluster-resources/pods/default.json": json.dumps(bare(PODS)),
        "b/analysis.json": '[{"name": "version", "severity": "debug"}]',
        "b/describe.txt": "Name:     n1\nRoles:    <none>\n",
    },
}


def as_tar(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, text in files.items():
            data = text if isinstance(text, bytes) else text.encode()
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def as_zip(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


PACKERS = {
    "tar": as_tar,
    "tar.gz": lambda files: gzip.compress(as_tar(files)),
    "zip": as_zip,
    "tar.gz in zip": lambda files: as_zip({"inner.tar.gz": gzip.compress(as_tar(files))}),
    "zip in tar": lambda files: as_tar({"inner.zip": as_zip(files)}),
}


def packed(folder, form, files):
    if form != "folder":
        return write(folder, PACKERS[form](files))[0]
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def totals(fleet):
    return [(pool.total, pool.held) for pool in fleet.pools], fleet.warnings


def refusal(path):
    with pytest.raises(PoolwatchError) as raised:
        Dump().read([str(path)])
    return str(raised.value)


@pytest.mark.parametrize("form", ["folder", *PACKERS])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_bundle_gives_its_objects_and_none_from_its_logs(tmp_path, layout, form):
    assert totals(load(packed(tmp_path, form, LAYOUTS[layout]))) == ([(12, 5)], ())


@pytest.mark.parametrize("form", ["folder", "tar.gz", "zip"])
def test_a_cut_file_in_a_bundle_is_named(tmp_path, form):
    files = LAYOUTS["cluster-info"] | {"ml/pods.json": typed("Pod", [pod("c", 1, "n1")])[:99]}
    (warning,) = load(packed(tmp_path, form, files)).warnings
    assert "ml/pods.json" in warning and "cut short" in warning


def test_a_dump_of_two_namespaces_says_what_it_may_lack(tmp_path):
    files = LAYOUTS["cluster-info"] | {"kube-system/pods.json": typed("Pod", [pod("dns", 0, "n1", "kube-system")])}
    assert "pods only of default, kube-system" in load(packed(tmp_path, "zip", files)).warnings[0]


@pytest.mark.parametrize("form", ["tar", "tar.gz", "zip"])
def test_a_cut_archive_is_refused(tmp_path, form):
    data = PACKERS[form](LAYOUTS["cluster-info"])
    for size in range(512, len(data.rstrip(b"\0")), 128):
        assert "cut short" in refusal(*write(tmp_path, data[:size])), size


@pytest.mark.parametrize("form", ["tar.gz", "zip"])
@pytest.mark.parametrize(
    ("limit", "cause"), [("MOST_FILES", "files"), ("LARGEST_FILE", "GiB"), ("RATIO_FROM", "times")]
)
def test_the_limits_hold_for_a_whole_archive(tmp_path, monkeypatch, form, limit, cause):
    monkeypatch.setattr(limits, limit, 3 if limit == "MOST_FILES" else 2**21)
    files = {f"{number}.json": JSON + " " * 2**20 for number in range(8)}
    assert cause in refusal(packed(tmp_path, form, files))


def test_archives_are_not_opened_without_end(tmp_path):
    assert "limit of 2 archives" in refusal(*write(tmp_path, as_zip({"a": as_zip({"b": as_zip({"c": JSON})})})))


LOGS = "==== START logs for container main of pod default/a ====\n{}\n```\nno end{}"
LOGS = LOGS.format(GHOST, "==== END logs for container main of pod default/a ====\n")
PRINTED_DUMP = f"{typed('Node', NODES)}\n{LOGS}{LOGS}{typed('Pod', PODS)}\n{LOGS}"
PASTED = {
    "fence": f"```json\n{JSON}\n```\n",
    "no-break spaces": f"```\n{JSON}\n```\n".replace(" ", "\xa0"),
    "unclosed": f"```\n{JSON}",
    "ticket": f"# Stuck\n\nWe ran:\n```sh\nhelm list\n```\nand\n~~~yaml\n{yaml.dump(LIST)}~~~\nThanks!".replace(
        "\n", "\r\n"
    ),
    "two blocks": f"```\n$ kubectl get no -o json\n{typed('Node', NODES)}\n```\n\n```\n{yaml.dump_all(PODS)}```",
    "in a list": "1. Output:\n" + "".join(f"   {line}\n" for line in f"```\n{yaml.dump(LIST)}```".splitlines()),
    "a fence in a text block": yaml.dump(LIST) + "note: |\n  ```\n  text\n  ```\n",
    "cluster-info dump": PRINTED_DUMP,
}


@pytest.mark.parametrize("name", PASTED)
def test_pasted_text_gives_its_objects(tmp_path, name):
    assert totals(load(*write(tmp_path, PASTED[name]))) == ([(12, 5)], ())


@pytest.mark.parametrize("size", [1, 7, 50])
def test_logs_are_dropped_wherever_a_chunk_ends(size):
    data = PRINTED_DUMP.encode()
    chunks = (data[start : start + size] for start in range(0, len(data), size))
    assert b"".join(pasted.without_logs(chunks)).decode() == PRINTED_DUMP.replace(LOGS, "")


@pytest.mark.parametrize("wrapper", ["{}", "$ kubectl describe node\n{}", "See:\n```\n{}```"])
@pytest.mark.parametrize("second", ["Roles:              <none>", "Namespace:          ml"])
def test_describe_output_is_told_what_to_save(tmp_path, wrapper, second):
    text = wrapper.format(f"Name:               n1\n{second}\nLabels:             a=b\n                    c=d\n")
    message = refusal(*write(tmp_path, text))
    assert "kubectl describe" in message and "kubectl get nodes,pods -A -o json" in message


@pytest.mark.parametrize("ending", [b"", b"\n"])
def test_json_is_called_cut_wherever_the_cut_falls(tmp_path, ending):
    odd = {"kind": "Node", "metadata": {"name": "n"}, "x": [True, False, None, -1.5e-30, 'é"\\\x01', {}]}
    data = json.dumps({"a": None, "items": [odd], "n": 12, "kind": "List"}, indent=1, ensure_ascii=False).encode()
    for size in range(1, len(data)):
        assert "cut short" in refusal(*write(tmp_path, data[:size] + ending)), data[:size]


@pytest.mark.parametrize(
    "absurd",
    [node("big", 10**9), node("big", labels={"nvidia.com/gpu.count": "1000000000"}), pod("big", 10**9, "n1")],
)
def test_a_billion_gpus_are_refused(tmp_path, absurd):
    pools, (warning,) = totals(load(*write(tmp_path, JSON, json.dumps(absurd))))
    assert pools == [(12, 5)]
    assert "big" in warning and "1,000,000,000" in warning
