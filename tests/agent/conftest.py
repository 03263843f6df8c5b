import pytest

from tests.support import nvml


@pytest.fixture
def host_gpus(tmp_path, monkeypatch):
    """Sets the GPUs that child processes see. Call it again to change them."""

    def script(gpus, **host):
        for name, value in nvml.environment(tmp_path, gpus, **host).items():
            monkeypatch.setenv(name, value)

    return script
