"""The scoring program: `python3 score.py [INPUT OUTPUT]`, with blindfit's source beside it."""

import importlib
import os
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path


def main() -> int:
    here = Path(__file__).resolve().parent
    inputs, output = sys.argv[1:] or (here.parent / "input", here.parent / "output")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BLINDFIT_CACHE"] = scratch
        requirements = here / "requirements.txt"
        try:
            for line in requirements.read_text().split():
                metadata.version(line.partition("==")[0])
        except metadata.PackageNotFoundError:
            # An image built from the bundle's Dockerfile saves this step, and needs no network.
            libraries = str(Path(scratch, "libraries"))
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile"]
            subprocess.run([*pip, "--target", libraries, "-r", requirements], check=True)
            sys.path.insert(1, libraries)
            importlib.invalidate_caches()

        from blindfit.challenge.host.program import run

        return run(Path(inputs), Path(output))


if __name__ == "__main__":
    sys.exit(main())
