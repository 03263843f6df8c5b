"""The real kubectl runs the script that the project declares. `make packaging` does the same with an installed one."""

import json
import os
import subprocess
import sys
import tomllib

from tests.support.control_plane import binary
from tests.support.paths import ROOT


def test_kubectl_passes_on_flags_and_the_usage_names_it(tmp_path, monkeypatch):
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    module, function = scripts["kubectl-poolwatch"].split(":")
    script = tmp_path / "kubectl-poolwatch"
    script.write_text(f"#!{sys.executable}\nfrom {module} import {function}\n{function}()\n")
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    def kubectl(*arguments):
        return subprocess.run([binary("kubectl"), "poolwatch", *arguments], capture_output=True, text=True)

    refused = kubectl("snapshot", "--no-such-flag")
    assert refused.returncode == 2 and refused.stderr.startswith("Usage: kubectl poolwatch snapshot ")
    assert json.loads(kubectl("--from", ROOT / "tests/cases/incident.json", "snapshot", "--format=json").stdout)[
        "pools"
    ]
