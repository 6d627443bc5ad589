"""The one error that is the user's to fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message says what was wrong, where, and what to do."""


class SettingError(InputError):
    """A bad setting or combination. `settings` names those at fault, the likeliest first."""

    def __init__(self, message: str, *settings: str) -> None:
        super().__init__(message)
        self.settings = settings


def unknown(what: str, name: object, valid: Iterable[str]) -> str:
    """The message for a name that is not among `valid`, with the nearest one that is."""
    names = list(valid)
    nearest = get_close_matches(str(name).lower(), names, n=1)
    advice = f'did you mean "{nearest[0]}"?' if nearest else f"choose from {', '.join(names)}"
    return f'unknown {what} "{name}"; {advice}'
