"""What the benchmarks of the cost model share: databases with something left out, and tables of errors."""

import json
import shutil
import sqlite3
import statistics
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

from common import Json, opcost, print_table


def write_lines(path: Path, lines: Iterable[Json]) -> Path:
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def imported(db: Path, timings: Iterable[Json]) -> Path:
    """A new database of these timings."""
    db.unlink(missing_ok=True)
    opcost("import", write_lines(db.with_suffix(".jsonl"), timings), "--db", db)
    return db


def without_gpu(db: Path, gpu: str, copy: Path) -> Path:
    """A copy of a database in which that GPU was never measured."""
    shutil.copyfile(db, copy)
    with closing(sqlite3.connect(copy)) as connection, connection:
        if connection.execute("DELETE FROM environments WHERE gpu = ?", [gpu]).rowcount == 0:
            raise SystemExit(f"{db} has no timings of the {gpu}")
    return copy


def holds(estimate: Json, real_us: float) -> bool:
    return bool(estimate["low_us"] <= real_us <= estimate["high_us"])


def print_totals(title: str, cases: Sequence[tuple[str, Json, float]]) -> None:
    """Each case is a name, a predicted estimate and the real time."""
    errors = [estimate["total_us"] / real_us - 1 for _, estimate, real_us in cases]
    rows = [
        [
            name,
            f"{real_us / 1e3:.3f} ms",
            f"{error:+.1%}",
            f"{estimate['low_us'] / real_us - 1:+.0%} to {estimate['high_us'] / real_us - 1:+.0%}",
            f"{estimate['measured_share']:.0%}",
        ]
        for (name, estimate, real_us), error in zip(cases, errors, strict=True)
    ]
    print_table(title, ["Case", "Real", "Error", "90% interval", "Measured share"], rows)
    sizes = [abs(error) for error in errors]
    held = sum(holds(estimate, real_us) for _, estimate, real_us in cases)
    print(
        f"\nMedian error {statistics.median(sizes):.1%}, mean {statistics.mean(sizes):.1%}, worst {max(sizes):.1%}; "
        f"{held} of {len(cases)} are in their intervals.",
        flush=True,
    )
