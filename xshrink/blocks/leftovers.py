"""Temporary directories named after their process, so that those of a killed one can be cleared later."""

import hashlib
import os
import re
import socket
import uuid
from contextlib import suppress

import psutil

from xshrink.blocks.location import Location


def claim(prefix: Location) -> Location:
    """A new name that starts with ``prefix``. Such directories of dead processes on this machine are removed."""
    machine = hashlib.sha256(f"{socket.gethostname()} {_process_namespace()}".encode()).hexdigest()[:12]
    for found, rest in prefix.with_suffixes():
        match = re.fullmatch(rf"{machine}-(\d+)-[0-9a-f]{{12}}", rest)
        if match and not psutil.pid_exists(int(match[1])):
            with suppress(OSError):  # another user's, or already being removed
                found.remove()
    return prefix.sibling(f"{machine}-{os.getpid()}-{uuid.uuid4().hex[:12]}")


def _process_namespace() -> str:
    """Containers can share a host name and still number their processes separately."""
    return os.readlink("/proc/self/ns/pid") if os.path.islink("/proc/self/ns/pid") else ""
