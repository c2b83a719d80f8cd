"""The store's formats. Its `user_version` is the number of migrations that it has been through.

A released migration is never edited: a change to a released format adds a module here.
"""

from streamer.storage.migrations import format_1, format_2

MIGRATIONS = [format_1.migrate_store, format_2.migrate_store]
FORMAT_VERSION = len(MIGRATIONS)
