"""Holds `opcost estimate` to `opcost run` over the zoo, in both modes and at several batch sizes."""

import argparse
import itertools
import json
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from common import MODES, ZOO, Json, opcost, print_table, settings_of
from held_out import holds

# No constant of the estimate was fitted on these.
HELD_OUT = ("convnext_tiny", "llama", "vgg16")


def error_of(run: Json) -> float:
    return float(run["total_us"] / run["run_us"] - 1)


def summary(name: str, runs: list[Json]) -> list[object]:
    errors = [error_of(run) for run in runs]
    held = sum(holds(run, run["run_us"]) for run in runs)
    return [name, len(runs), f"{statistics.mean(map(abs, errors)):.1%}", f"{max(errors, key=abs):+.1%}", held]


def measure(options: argparse.Namespace) -> Iterator[Json]:
    with tempfile.TemporaryDirectory() as folder:
        for mode, batch in itertools.product(MODES, options.batches):
            settings = [*settings_of(mode, batch), "--db", options.db or Path(folder) / "costs.db"]
            opcost("tune", *options.models, *settings, "--effort", "quick")
            runs = opcost("run", *options.models, *settings)
            if options.keep:
                with options.keep.open("a") as file:
                    file.writelines(json.dumps(run) + "\n" for run in runs)
            yield from runs


def estimate_again(kept: Path, db: Path) -> Iterator[Json]:
    for run in map(json.loads, kept.read_text().splitlines()):
        settings = [*settings_of(run["mode"], run["dims"]["batch"]), "--db", db]
        yield run | opcost("estimate", run["model"], *settings, "--env", run["environment"], "--measured-only")[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=ZOO, default=ZOO)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 16, 128], help="all must fit the GPU")
    parser.add_argument("--db", type=Path, help="a database to use; what it lacks is tuned at quick effort")
    parser.add_argument("--keep", type=Path, help="a file to which each run's JSON is added")
    parser.add_argument("--again", type=Path, help="such a file, whose runs are estimated from --db with no GPU")
    options = parser.parse_args()
    if options.again and not options.db:
        parser.error("--again needs the --db of those runs")
    runs = list(estimate_again(options.again, options.db) if options.again else measure(options))
    rows: list[list[object]] = [
        [run["model"], run["mode"], run["dims"]["batch"], f"{run['run_us'] / 1e3:.3f} ms", f"{error_of(run):+.1%}"]
        for run in runs
    ]
    print_table("The estimate over `run`", ["Model", "Mode", "Batch", "`run`", "Error"], rows)
    groups = {
        "all": runs,
        "held out": [run for run in runs if run["model"] in HELD_OUT],
        "the others": [run for run in runs if run["model"] not in HELD_OUT],
    }
    rows = [summary(name, group) for name, group in groups.items() if group]
    print_table("Summed up", ["Models", "Cases", "Mean", "Worst", "In the interval"], rows)


if __name__ == "__main__":
    main()
