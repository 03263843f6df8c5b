"""What `make tools` fetched for a real node, and whether this machine can run one."""

import os
import shutil
import subprocess

import pytest

from tests.support.paths import ROOT

FETCHED = ROOT / ".tools/node"
_PROGRAMS = ("unshare", "nsenter", "setpriv", "chroot", "ip", "mount")


def require_a_machine_that_can():
    if os.geteuid() != 0:
        pytest.skip("only root can give a kubelet namespaces of its own")
    if missing := [name for name in _PROGRAMS if not shutil.which(name)]:
        pytest.skip(f"a confined kubelet needs {', '.join(missing)}, from util-linux and iproute2")
    if missing := [name for name in ("runtime", "base", "wheels") if not (FETCHED / name).is_dir()]:
        pytest.skip(f"{FETCHED} lacks {', '.join(missing)}: run `make tools` on Debian, with micromamba")
    trial = subprocess.run(["unshare", "--user", "--map-root-user", "--net", "--mount", "true"], capture_output=True)
    if trial.returncode:
        pytest.skip(f"this machine allows no namespaces: {trial.stderr.decode().strip()}")
