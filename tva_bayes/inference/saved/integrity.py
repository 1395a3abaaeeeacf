"""Telling a damaged file from a whole one before HDF5 sees it, since damage can make it hang."""

import atexit
import hashlib
import subprocess
import sys
import threading
from pathlib import Path

# HDF5 ignores whatever follows its own data, so other programs read such a file as usual.
_SEAL = b"\ntva_bayes sha256 "
_SEAL_LENGTH = len(_SEAL) + 64
_LEAST_SECONDS, _BYTES_PER_SECOND = 10, 5e6
_TRIAL_READER = """
import faulthandler, sys
import netCDF4

def read(group):
    vars(group)
    for variable in group.variables.values():
        vars(variable), variable[...]
    for inner in group.groups.values():
        read(inner)

while request := sys.stdin.buffer.readline():
    size, seconds = map(int, request.split())
    content = sys.stdin.buffer.read(size)
    faulthandler.dump_traceback_later(seconds, exit=True)
    with netCDF4.Dataset("fit", memory=content) as file:
        read(file)
    faulthandler.cancel_dump_traceback_later()
    print("whole", flush=True)
"""


def sealed(content: bytes) -> bytes:
    """With a checksum at the end."""
    return content + _SEAL + hashlib.sha256(content).hexdigest().encode()


def is_whole(content: bytes) -> bool:
    """A file without a checksum, as in format 1, is first read by a process that can be ended."""
    if not content[-_SEAL_LENGTH:].startswith(_SEAL):
        return _reader.can_read(content)
    found = hashlib.sha256(memoryview(content)[:-_SEAL_LENGTH]).hexdigest()
    return content.endswith(found.encode())


def is_whole_file(path: Path) -> bool:
    return is_whole(path.read_bytes())


class _TrialReader:
    """One process serves all files, since starting it takes longer than reading one."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def can_read(self, content: bytes) -> bool:
        with self._lock:
            answer = b""
            try:
                answer = self._ask(content)
            finally:
                if not answer:
                    self.stop()
            return bool(answer)

    def _ask(self, content: bytes) -> bytes:
        if self._process is None or self._process.poll() is not None:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _TRIAL_READER],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        requests, answers = self._process.stdin, self._process.stdout
        assert requests is not None and answers is not None
        seconds = int(_LEAST_SECONDS + len(content) / _BYTES_PER_SECOND)
        requests.write(b"%d %d\n" % (len(content), seconds))
        requests.write(content)
        requests.flush()
        return answers.readline()

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._process = None


_reader = _TrialReader()
atexit.register(_reader.stop)
