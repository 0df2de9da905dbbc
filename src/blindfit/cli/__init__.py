"""The command line. Each command imports its work when it runs, so that `--help` is instant."""

import os
import sys
from importlib import import_module

import typer

from blindfit.runtime.errors import InputError

# Each module defines a function of its own name, or a Typer `app` of subcommands.
COMMANDS = (
    "demo",
    "reconstruct",
    "score",
    "view",
    "export",
    "simulate",
    "machine",
    "train",
    "compare",
    "submit",
    "host",
)


def build_app(names: tuple[str, ...] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )

    @app.callback()
    def blindfit() -> None:
        """Reconstruct a tokamak's equilibrium without magnetic probes."""

    for name in names:
        module = import_module(f"blindfit.cli.{name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name)(getattr(module, name))
    return app


def main() -> None:
    """Run a command. Bad input exits 2 with one message."""
    # Work is spread by shot. Left alone, OpenBLAS starts a spinning thread on every core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    asked = tuple(name for name in sys.argv[1:2] if name in COMMANDS)
    try:
        build_app(asked or COMMANDS)(prog_name="blindfit")
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
