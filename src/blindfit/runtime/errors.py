"""The one error that means "the input is at fault"."""

from importlib.util import find_spec


class InputError(ValueError):
    """Bad input. The message names the file, the cause and the remedy."""


class Outage(InputError):
    """A service is out of reach. Every shot would fail, so a run stops at the first."""


def require_extra(module: str, extra: str) -> None:
    """Refuse clearly when an optional dependency is not installed."""
    if find_spec(module) is None:
        raise InputError(
            f"this needs {module}, which is not installed. Install blindfit with its "
            f'"{extra}" extra: pip install ".[{extra}]" in a checkout.'
        )
