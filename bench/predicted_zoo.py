"""The zoo's predicted totals against real ones.

untuned SURVEYED.db TUNED.db   from a survey alone, against `run`. It needs the GPU, and tunes what TUNED.db lacks.
transfer COSTS.db GPU          on one GPU from the others in a database, against its own measured estimates.
"""

import argparse
import tempfile
from pathlib import Path

from common import MODES, ZOO, opcost
from held_out import print_totals, without_gpu


def untuned(surveyed: Path, tuned: Path, models: list[str]) -> None:
    cases = []
    for mode in MODES:
        what = [*models, "--mode", mode, "--layout", "nhwc"]
        opcost("tune", *what, "--db", tuned, "--effort", "quick")
        runs = opcost("run", *what, "--db", tuned)
        estimates = opcost("estimate", *what, "--db", surveyed, "--no-shipped", "--gpu", runs[0]["gpu"])
        cases += [(f"{ran['model']}, {mode}", one, ran["run_us"]) for ran, one in zip(runs, estimates, strict=True)]
    print_totals("From a survey alone, against `run`", cases)


def transfer(db: Path, gpu: str, models: list[str]) -> None:
    cases = []
    with tempfile.TemporaryDirectory() as scratch:
        for model in models:
            for mode in MODES:
                what = ["estimate", model, "--mode", mode, "--layout", "nhwc", "--no-shipped"]
                [real] = opcost(*what, "--db", db, "--gpu", gpu, "--measured-only")
                others = without_gpu(db, real["gpu"], Path(scratch) / "others.db")
                [estimate] = opcost(*what, "--db", others, "--gpu", real["gpu"])
                cases.append((f"{model}, {mode}", estimate, real["total_us"]))
    print_totals(f"On the {gpu} from the other GPUs, against its measured estimate", cases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["untuned", "transfer"])
    parser.add_argument("db", type=Path)
    parser.add_argument("second")
    parser.add_argument("--models", nargs="+", default=ZOO)
    arguments = parser.parse_args()
    if arguments.part == "untuned":
        untuned(arguments.db, Path(arguments.second), arguments.models)
    else:
        transfer(arguments.db, arguments.second, arguments.models)


if __name__ == "__main__":
    main()
