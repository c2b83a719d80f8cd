"""The state directory: one SQLite file, and the lock that keeps a second writer out."""

import fcntl
import logging
import secrets
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from streamer.core.errors import UserError
from streamer.storage.migrations import FORMAT_VERSION, MIGRATIONS

log = logging.getLogger(__name__)

type Write = Callable[[sqlite3.Connection], object]

STORE_FILE, DAMAGE_MARKER_FILE = "streamer.db", "damaged"
STORE_FILE_SUFFIXES = ("-wal", "-shm", "")
MAX_CHECKED_BYTES = 256 << 20  # a larger store would take too long to check at each start
BUSY_TIMEOUT_S = 30


class StoreLockedError(UserError):
    """Another process holds the state directory's lock."""


def is_corruption(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    try:
        directory.mkdir(parents=True, exist_ok=True, mode=0o750)
        lock_file = (directory / "lock").open("a")
    except OSError as error:
        fix = "choose a writable directory"
        raise UserError(f"cannot use state.dir = {str(directory)!r}: {error.strerror}; {fix}") from None
    with lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            fix = "stop it, or set another state.dir"
            raise StoreLockedError(f"another streamer is using {directory}; {fix}") from None
        yield


def open_for_writing(directory: Path) -> sqlite3.Connection:
    """Create or open the store, and migrate it to this release's format. The caller holds the lock."""
    if (directory / DAMAGE_MARKER_FILE).exists():
        archive_damaged_store(directory, "found while running")
    path = directory / STORE_FILE
    db = sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False)
    try:
        version = read_format_version(db, path)
        damage = find_damage(db) if version and path.stat().st_size < MAX_CHECKED_BYTES else None
        if damage is None:
            db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA journal_size_limit=8388608")
            for next_version, migrate in enumerate(MIGRATIONS[version:], version + 1):
                with open_transaction(db):
                    migrate(db)
                    db.execute(f"PRAGMA user_version={next_version}")
            return db
    except sqlite3.DatabaseError as error:
        if not is_corruption(error):
            db.close()
            raise UserError(f"cannot open {path}: {error}; check the disk and its permissions") from None
        damage = str(error)
    db.close()
    archive_damaged_store(directory, damage)
    return open_for_writing(directory)


def connect_to_store(directory: Path, writable: bool = False) -> sqlite3.Connection:
    """Connect to an existing store. This needs no lock, so it works beside a running daemon."""
    path = directory.resolve() / STORE_FILE
    if not path.exists():
        raise UserError(f"there is no store at {path}; check state.dir, or run the daemon first")
    uri = f"{path.as_uri()}?mode={'rw' if writable else 'ro'}"
    db = sqlite3.connect(uri, uri=True, timeout=BUSY_TIMEOUT_S, isolation_level=None)
    if read_format_version(db, path) < FORMAT_VERSION:
        db.close()
        raise UserError(f"{path} is not in this release's format yet; start the daemon once")
    return db


@contextmanager
def open_store(directory: Path, writable: bool = False) -> Iterator[sqlite3.Connection]:
    """Give one consistent view of an existing store, in one transaction."""
    try:
        with closing(connect_to_store(directory, writable)) as db, open_transaction(db, writable):
            yield db
    except sqlite3.DatabaseError as error:
        raise UserError(f"cannot use {directory / STORE_FILE}: {error}") from None


@contextmanager
def open_transaction(db: sqlite3.Connection, writable: bool = True) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE" if writable else "BEGIN")
    with db:  # commits, or rolls back
        yield


def has_current_store(directory: Path) -> bool:
    """Return whether `directory` has a readable store in this release's format."""
    try:
        with open_store(directory):
            return True
    except UserError, PermissionError:
        return False


def read_format_version(db: sqlite3.Connection, path: Path) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        db.close()
        raise UserError(f"{path} has format {version}, from a later release; upgrade, or restore a backup")
    return version


def find_damage(db: sqlite3.Connection) -> str | None:
    verdict: str = db.execute("PRAGMA quick_check(1)").fetchone()[0]
    return None if verdict == "ok" else verdict


def archive_store(directory: Path, label: str) -> Path:
    """Rename the store with its write-ahead log, so that another can take its name. Return the new path."""
    name = f"{STORE_FILE}.{label}-{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{secrets.token_hex(2)}"
    for suffix in STORE_FILE_SUFFIXES:
        if (path := directory / f"{STORE_FILE}{suffix}").exists():
            path.rename(directory / f"{name}{suffix}")
    (directory / DAMAGE_MARKER_FILE).unlink(missing_ok=True)
    return directory / name


def archive_damaged_store(directory: Path, cause: str) -> None:
    path = archive_store(directory, "damaged")
    log.error("the store is damaged (%s); it is kept as %s, and a new one starts empty", cause, path)


def count_damaged_copies(directory: Path) -> int:
    return len(list(directory.glob(f"{STORE_FILE}.damaged-*-????")))


def get_store_size(directory: Path) -> int:
    """Return the bytes in the store's files, archived copies included."""
    return sum(path.stat().st_size for path in directory.glob(f"{STORE_FILE}*"))


def load_client_id(directory: Path) -> str:
    """Return the MQTT client id. It is kept outside the store, so the broker's session outlives a damaged one."""
    path = directory / "client-id"
    if not path.exists() or not path.stat().st_size:
        path.write_text(f"streamer-{secrets.token_hex(6)}\n")
    return path.read_text().strip()
