"""Runs a command with the unit's seccomp restrictions and environment, where there is no systemd to apply them.

    python tests/deploy/confined.py COMMAND...

Unlike under the unit, a system call outside SystemCallFilter kills the process, so that tests detect it.
"""

import ctypes
import errno
import mmap
import os
import socket
import subprocess
import sys
from pathlib import Path

UNIT_PATH = Path(__file__).parents[2] / "deploy/streamer.service"
ALLOW, KILL, ERRNO = 0x7FFF0000, 0x80000000, 0x00050000  # from seccomp.h
EQUAL, MASKED_EQUAL = 4, 7


class Comparison(ctypes.Structure):
    """libseccomp's struct scmp_arg_cmp."""

    _fields_ = [
        ("arg", ctypes.c_uint),
        ("op", ctypes.c_int),
        ("datum_a", ctypes.c_uint64),
        ("datum_b", ctypes.c_uint64),
    ]


def get_unit_values(key):
    """Return the value of each line of the unit that syscall_groups `key`."""
    return [line.partition("=")[2] for line in UNIT_PATH.read_text().splitlines() if line.startswith(f"{key}=")]


def list_allowed_syscalls():
    listing = subprocess.run(["systemd-analyze", "syscall-filter"], capture_output=True, text=True, check=True).stdout
    syscall_groups = {
        block.split()[0]: block.splitlines()[1:] for block in listing.split("\n\n") if block.startswith("@")
    }

    def expand_group(name):
        if name not in syscall_groups:
            return {name}
        return set().union(*(expand_group(line.strip()) for line in syscall_groups[name] if "#" not in line))

    syscalls = expand_group("@default")
    for line in get_unit_values("SystemCallFilter"):
        listed_syscalls = set().union(*map(expand_group, line.lstrip("~").split()))
        syscalls = syscalls - listed_syscalls if line.startswith("~") else syscalls | listed_syscalls
    return syscalls


def load_filter(default_action, rules):
    """Install a seccomp filter. Each rule is (action, system call name, *argument comparisons)."""
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(ctypes.c_uint32(default_action)))
    for action, name, *comparisons in rules:
        if (
            number := library.seccomp_syscall_resolve_name(name.encode())
        ) >= 0:  # negative if this architecture lacks it
            array = (Comparison * len(comparisons))(*comparisons)
            assert not library.seccomp_rule_add_array(context, ctypes.c_uint32(action), number, len(array), array)
    assert not library.seccomp_load(context)  # which also syscall_groups no_new_privs


def apply_restrictions():
    syscalls = list_allowed_syscalls()
    families = [getattr(socket, name) for name in get_unit_values("RestrictAddressFamilies")[0].split()]
    if not os.geteuid():  # SQLite syscalls fchown only as root, and the service never runs as root
        syscalls.add("fchown")
    deny_rules = [
        (ERRNO | errno.EAFNOSUPPORT, "socket", (0, EQUAL, family, 0)) for family in range(64) if family not in families
    ]
    if get_unit_values("MemoryDenyWriteExecute") == ["yes"]:
        write_execute, execute = mmap.PROT_WRITE | mmap.PROT_EXEC, mmap.PROT_EXEC
        for name, mask in (("mmap", write_execute), ("mprotect", execute), ("pkey_mprotect", execute)):
            deny_rules.append((ERRNO | errno.EPERM, name, (2, MASKED_EQUAL, mask, mask)))
    if get_unit_values("RestrictNamespaces") == [
        "yes"
    ]:  # seccomp cannot inspect clone3's flags; libc falls back to clone
        deny_rules.append((ERRNO | errno.ENOSYS, "clone3"))
    load_filter(ALLOW, deny_rules)
    load_filter(KILL, [(ALLOW, name) for name in syscalls])


if __name__ == "__main__":
    apply_restrictions()
    # Skip values with a specifier such as %C: only systemd creates those directories.
    os.environ.update(line.split("=", 1) for line in get_unit_values("Environment") if "%" not in line)
    os.execv(sys.argv[1], sys.argv[1:])
