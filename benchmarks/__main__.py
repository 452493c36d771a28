import argparse
import json
import sys
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import Options

NAMES = (
    "predict",
    "train",
    "shots",
    "flow",
    "flow_fast",
    "segment",
    "fisher",
    "flair",
    "selective_search",
    "svm",
    "magnify",
    "magnify_file",
    "pulse",
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description="vidrec against peers.")
    parser.add_argument("name", choices=[*NAMES, "all"])
    parser.add_argument("--json", action="store_true", help="print the rows as JSON")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument(
        "--quick", action="store_true", help="small generated inputs and random weights"
    )
    parser.add_argument("--input", type=Path, help="your own video, for predict and shots")
    arguments = parser.parse_args()

    rows = []
    for name in NAMES if arguments.name == "all" else [arguments.name]:
        with TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
            options = Options(arguments.device, arguments.quick, arguments.input, Path(scratch))
            for row in import_module(f"benchmarks.{name}").run(options):
                print(row, flush=True)
                rows.append(row)
    if arguments.json:
        print(json.dumps(rows, indent=1))
        return
    print(f"{'ratio':>6} {'ours s':>8} {'peer s':>8}  case | peer")
    for row in rows:
        times = f"{row['ratio']:6.2f} {row['ours_s']:8.3f} {row['peer_s']:8.3f}"
        print(f"{times}  {row['case']} | {row['peer']}")


if __name__ == "__main__":
    main()
