"""The one optional settings file."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from poolwatch.core.errors import PoolwatchError
from poolwatch.core.label_selector import parse_selector
from poolwatch.core.rules import Rules


class _Section(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class HistorySettings(_Section, frozen=True):
    record: bool = True
    retention_days: Annotated[float, Meta(gt=0, le=36500)] = 90
    path: str | None = None


class ConsoleSettings(_Section, frozen=True):
    theme: Literal["dark", "light"] = "dark"
    ascii: bool | None = None
    read_only: bool = False
    dcgm_exporter: bool = True


class Settings(_Section, frozen=True):
    rules: Rules = Rules()
    history: HistorySettings = HistorySettings()
    console: ConsoleSettings = ConsoleSettings()


def settings_path() -> Path:
    base = Path(os.environ.get("XDG_CONFIG_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".config") / "poolwatch/settings.toml"


def load_settings(path: Path | None = None) -> Settings:
    """A file that is named must exist. The usual one need not."""
    file = path or settings_path()
    try:
        settings = msgspec.convert(tomllib.loads(file.read_text(encoding="utf-8-sig")), Settings)
        for gang in settings.rules.gangs:
            if not gang.selector and not gang.pods:
                raise ValueError(f"gang {gang.name} needs a `selector` or `pods`")
            if gang.selector:
                parse_selector(gang.selector)
    except OSError as error:
        if path is None and isinstance(error, FileNotFoundError | NotADirectoryError):
            return Settings()
        raise PoolwatchError(f"Cannot read the settings {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise PoolwatchError(f"Cannot read the settings {file}: it is not UTF-8 text") from None
    except (ValueError, RecursionError, msgspec.ValidationError, PoolwatchError) as error:
        raise PoolwatchError(f"Cannot read the settings {file}: {str(error).replace('$.', '')}") from None
    return settings
