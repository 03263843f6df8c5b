"""Ask the same question of Poolwatch and of the real kubectl."""

import asyncio
import json
import subprocess

import pytest

from poolwatch.backends.kube.api import Api
from poolwatch.backends.kube.kubeconfig import load_target
from poolwatch.core.errors import PoolwatchError
from tests.support.control_plane import binary

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


def connect(kubeconfig=None, **options):
    return Api(load_target(kubeconfig and str(kubeconfig)), **options)


async def kubectl(kubeconfig, *arguments):
    command = [binary("kubectl"), *([f"--kubeconfig={kubeconfig}"] if kubeconfig else []), *arguments]
    return await asyncio.to_thread(subprocess.run, command, input="{}", capture_output=True, text=True, timeout=60)


async def who(api):
    return json.loads(await api.send("POST", REVIEWS, b"{}"))["status"]["userInfo"]


async def kubectl_who(kubeconfig, *flags):
    done = await kubectl(kubeconfig, *flags, "create", "--raw", REVIEWS, "-f", "-")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["status"]["userInfo"]


async def user_of_both(kubeconfig):
    """The user whom the server sees, which must be the same for both clients."""
    async with connect(kubeconfig) as api:
        ours = await who(api)
    assert ours == await kubectl_who(kubeconfig)
    return ours["username"]


async def refusal(kubeconfig, **options):
    with pytest.raises(PoolwatchError) as caught:
        async with connect(kubeconfig, **options) as api:
            await api.get("/api")
    assert str(caught.value).isprintable()
    return str(caught.value)


async def refusal_of_both(kubeconfig):
    """Our message, for a kubeconfig with which kubectl fails too."""
    assert (await kubectl(kubeconfig, "get", "--raw", "/api")).returncode != 0
    return await refusal(kubeconfig)
