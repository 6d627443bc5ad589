"""Lines for the user that are not results. They go to standard error."""

import re
import sys


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def warn(text: str) -> None:
    note(f"warning: {text}")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def without_passwords(text: str) -> str:
    """Text whose addresses have lost their `user:password@`."""
    return re.sub(r"(?<=://)[^/\s]+@", "", text)
