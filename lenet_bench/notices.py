"""Lines for the user that are not results. They go to standard error."""

import errno
import io
import re
import sys
from typing import Any


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def warn(text: str) -> None:
    note(f"warning: {text}")


class _Pipe(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EINVAL):  # the second is Windows' word for it
                raise
            return len(data)


def prepare_streams() -> None:
    """Print in UTF-8, and go on working when nobody reads any more, as after `| head`."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is not None and not stream.isatty():
            pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
            text = io.TextIOWrapper(pipe, "utf-8", "backslashreplace", line_buffering=True)
            setattr(sys, name, text)
        elif stream is not None:
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def without_passwords(text: str) -> str:
    """Text whose addresses have lost their `user:password@`."""
    return re.sub(r"(?<=://)[^/\s]+@", "", text)
