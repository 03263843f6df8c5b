import subprocess
import sys

SCRIPT = """
import asyncio, sys
from poolwatch.backends.kube.api import Api

asyncio.run(Api.__aenter__(Api.__new__(Api)))
assert "kubernetes_asyncio.client.rest" in sys.modules
assert "kubernetes_asyncio.client.models" not in sys.modules

from kubernetes_asyncio import client, config
assert client.V1Pod and config.load_kube_config
"""


def test_the_generated_models_are_imported_only_for_whoever_asks():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
