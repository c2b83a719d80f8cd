"""Copies of the store."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from streamer.core.errors import UserError
from streamer.storage import database


def create_backup(directory: Path, target: Path) -> None:
    if target.exists():
        raise UserError(f"{target} exists already; name a new file")
    with database.open_store(directory) as db, _copy_to_temporary_file(db, target) as copy:
        copy.rename(target)


def restore_backup(source: Path, directory: Path) -> Path | None:
    """Replace the store with `source`. Return the path under which the previous store is kept, if there was one."""
    path = directory / database.STORE_FILE
    with database.lock_directory(directory), _open_backup(source) as db, _copy_to_temporary_file(db, path) as copy:
        had_store = path.exists()
        # The old write-ahead log must go too: SQLite would apply it to the new file.
        previous_path = database.archive_store(directory, "replaced")
        if os.geteuid() == 0:
            os.chown(copy, directory.stat().st_uid, directory.stat().st_gid)
        copy.rename(path)
    return previous_path if had_store else None


@contextmanager
def _open_backup(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as db:
            if not database.read_format_version(db, path):
                raise UserError(f"{path} is not a Streamer backup; name a file made by `streamer backup`")
            if damage := database.find_damage(db):
                raise UserError(f"{path} is damaged ({damage}); use another backup")
            yield db
    except sqlite3.DatabaseError as error:
        raise UserError(f"cannot read the backup {path}: {error}") from None


@contextmanager
def _copy_to_temporary_file(db: sqlite3.Connection, target: Path) -> Iterator[Path]:
    """Copy `db` to a file beside `target`, which the caller renames. So a partial copy never has the final name."""
    path = target.with_name(f"{target.name}.unfinished")
    try:
        path.unlink(missing_ok=True)
        with closing(sqlite3.connect(path)) as copy:
            db.backup(copy)
            copy.execute("PRAGMA journal_mode=DELETE")
        yield path
    except sqlite3.OperationalError as error:
        raise UserError(f"cannot write {target}: {error}; check its directory and the free space") from None
    finally:
        path.unlink(missing_ok=True)
