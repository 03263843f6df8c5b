"""How a call to the API server can fail."""

from poolwatch.core.errors import PoolwatchError


class KubeError(PoolwatchError):
    """The cluster could not be reached or understood. Trying again may work."""


class CredentialError(KubeError):
    """No usable credentials: a plugin failed, or a file that the kubeconfig names is unreadable."""


class ApiError(KubeError):
    """The server answered with an error status."""

    def __init__(self, status: int, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class Forbidden(PoolwatchError):
    """The user may read neither nodes nor pods."""
