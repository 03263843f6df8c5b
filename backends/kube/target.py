"""Where a cluster is, and how to prove who we are to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Plugin:
    """A kubeconfig's `exec` entry."""

    command: str
    api_version: str
    # People put secrets in both.
    args: tuple[str, ...] = field(default=(), repr=False)
    env: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    interactive_mode: str = "IfAvailable"
    provide_cluster_info: bool = False
    install_hint: str = ""
    cluster_config: Any = field(default=None, repr=False, hash=False)


@dataclass(frozen=True)
class Login:
    """A kubeconfig's `user` entry. A path stands for a file that is read on use, since it may be rotated."""

    token: str | None = field(default=None, repr=False)
    token_file: Path | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    certificate: bytes | Path | None = field(default=None, repr=False)
    key: bytes | Path | None = field(default=None, repr=False)
    plugin: Plugin | None = None
    # What to tell a person whose credentials the server rejects.
    advice: str = ""


@dataclass(frozen=True)
class Target:
    context: str
    server: str
    namespace: str | None = None
    # The value of --kubeconfig, so that printed kubectl commands can repeat it.
    kubeconfig: str | None = None
    authority: bytes | Path | None = field(default=None, repr=False)
    tls_server_name: str | None = None
    insecure: bool = False
    disable_compression: bool = False
    # From the kubeconfig or the environment. It may hold a password.
    proxy: str | None = field(default=None, repr=False)
    login: Login = field(default_factory=Login, repr=False)
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()
    as_uid: str | None = None
    as_extra: tuple[tuple[str, str], ...] = ()


def kubectl_flags(kubeconfig: str | None, context: str, user: str | None, groups: Sequence[str]) -> tuple[str, ...]:
    """Those that lead a printed command to the same cluster, as the same user."""
    named = (
        ("kubeconfig", kubeconfig),
        ("context", None if context == "in-cluster" else context),
        ("as", user),
        *(("as-group", group) for group in groups),
    )
    return tuple(f"--{flag}={value}" for flag, value in named if value)
