"""The command line. Each command is a thin call of a typed function."""

import gc
import sys

from cloudsieve.cli import (  # noqa: F401  (they add the commands)
    anomaly,
    arm,
    bench,
    camera,
    command,
    fpga,
    ground,
    harness,
    learn,
    mission,
    scene,
    studies,
    vectors,
    verify,
)
from cloudsieve.cli.app import app
from cloudsieve.errors import BadInput, CloudsieveError


def main() -> None:
    # Importing numba and GDAL makes many objects and no garbage; collecting costs 0.3 s a command.
    gc.set_threshold(200_000)
    try:
        app()
    except CloudsieveError as error:
        print(f"cloudsieve: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        print(f"cloudsieve: {error}", file=sys.stderr)
        sys.exit(BadInput.exit_status)
    finally:
        gc.freeze()
