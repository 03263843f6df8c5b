"""A consistent copy of a history that is being written."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from poolwatch.backends.storage.history.database import HistoryError, open_for_reading, reporting


def copy_history(source: Path, target: Path) -> None:
    """The copy is one private file, which appears whole or not at all."""
    if os.path.lexists(target):
        raise HistoryError(f"Cannot copy the history to {target}: it exists already")
    with closing(open_for_reading(source)) as original, reporting(target, "write a copy of"):
        descriptor, name = tempfile.mkstemp(prefix=".poolwatch-", dir=target.parent)
        os.close(descriptor)
        draft = Path(name)
        try:
            with closing(sqlite3.connect(draft)) as copy:
                original.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")
            draft.rename(target)
        finally:
            draft.unlink(missing_ok=True)
