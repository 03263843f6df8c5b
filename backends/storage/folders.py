"""Where Poolwatch keeps its files, by the XDG rules."""

import os
from pathlib import Path


def _folder(variable: str, usual: str) -> Path:
    configured = Path(os.environ.get(variable, ""))
    return (configured if configured.is_absolute() else Path.home() / usual) / "poolwatch"


def state_folder() -> Path:
    return _folder("XDG_STATE_HOME", ".local/state")


def config_folder() -> Path:
    return _folder("XDG_CONFIG_HOME", ".config")
