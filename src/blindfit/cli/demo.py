"""`blindfit demo`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for its three files.")
    ] = Path("blindfit-demo"),
) -> None:
    """Simulate a discharge, reconstruct it blind, score it and draw it. Needs no data."""
    typer.echo(
        "Simulating a DIII-D discharge, and reconstructing it from its coil currents and Thomson "
        "data alone.\nThe first run compiles the solvers, which takes up to a minute.",
        err=True,
    )
    from blindfit.demo import run_demo
    from blindfit.scoring.report import print_score

    done = run_demo(output.expanduser())
    print_score(done.score, "Simulated DIII-D")
    view = shlex.join(["blindfit", "view", str(done.shot), "--prediction", str(done.result)])
    typer.echo(
        "\nThe shot is simulated, so this is not a score on real data. R2 is taken about\nthe mean "
        "of this one shot, which is harsh on scalars that hardly change in it.\n"
        f"Picture of true and reconstructed flux surfaces: {done.picture}\n"
        f"To explore it frame by frame: {view}"
    )
