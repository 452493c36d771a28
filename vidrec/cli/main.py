"""The ``vidrec`` command. Nothing here imports torch, so help and typos answer at once."""

import argparse
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from vidrec.errors import InputError, some, unknown

_JOBS = ("train", "eval", "predict")
_HELP = """\
vidrec finds what happens in video, when and where.

  vidrec train   experiment=concepts data=folder data.root=PATH out=DIR
  vidrec train   experiment=localize|localize_cnn data=table data.root=PATH out=DIR
  vidrec eval    ckpt=FILE data=folder data.root=PATH out=DIR
  vidrec predict ckpt=FILE input=FILE_OR_FOLDER out=DIR
  vidrec eval    experiment=flow|segment|segment_features data=D data.root=PATH out=DIR
  vidrec predict experiment=flow|segment|segment_features|stabilize input=FILE_OR_FOLDER out=DIR
  vidrec eval    experiment=proposals data=voc data.root=PATH out=DIR
  vidrec predict experiment=proposals input=FILE_OR_FOLDER out=DIR
  vidrec predict experiment=magnify input=FILE_OR_FOLDER out=DIR [model.band=[0.8,1] model.alpha=20]
  vidrec predict experiment=pulse input=FILE_OR_FOLDER out=DIR
  vidrec table   DIR [--format markdown|csv|latex]

Settings are Hydra overrides, such as backbone=resnet18 or trainer.devices=2.
`vidrec train --help` lists them all, as does `vidrec predict experiment=flow --help`.
-m sweeps: vidrec train -m pooling=mean,max
"""


def main(arguments: Sequence[str] | None = None) -> None:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        if command in ("-h", "--help", "help"):
            print(_HELP, end="")
        elif command == "--version":
            print(f"vidrec {version('vidrec')}")
        elif command == "table":
            _table(rest)
        elif command in _JOBS:
            from vidrec.cli.compose import compose_and_run

            compose_and_run(command, rest)
        else:
            raise unknown("command", command, [*_JOBS, "table"])
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        print("Interrupted. Run the same command with the same out= to finish.", file=sys.stderr)
        raise SystemExit(130) from None


def _table(arguments: Sequence[str]) -> None:
    from vidrec.jobs.table import gather

    parser = argparse.ArgumentParser("vidrec table", description="Gather runs into one table.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--format", choices=["markdown", "csv", "latex"], default="markdown")
    options = parser.parse_args(arguments)
    table, without_metrics = gather(options.folder, options.format)
    print(table, end="")
    if without_metrics:
        print(f"Note: no metrics in {some(without_metrics)}.", file=sys.stderr)
