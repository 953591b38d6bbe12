"""The cost model on public timings and on the shipped ones. It needs no GPU, but numpy and xgboost.

TIMINGS is a folder of the files that docs/prediction.md names. With no part named, it runs them all.
"""

import argparse
import csv
import gzip
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import plain_model
from common import MODES, PROGRAM, ROOT, ZOO, Json, opcost, print_table
from held_out import holds, imported, print_totals, without_gpu, write_lines

Shape = tuple[int, int, int]
Timings = dict[Shape, float]
H100 = "NVIDIA H100 80GB HBM3"
# The shapes and models on which no constant of the cost model was chosen.
HELD_OUT_SIZES = {256, 3072, 10240}
HELD_OUT_MODELS = ["bert_large", "gpt2", "gru_speech", "lstm_lm", "r3d_18", "resnet_layers", "vit_b_16"]
# NeuSight timed single eager calls, none of which took under 24 us. A whole model hides that overhead.
HOST_OVERHEAD_US = 20


def in_fifth(shape: Shape) -> bool:
    return zlib.crc32(b"%d,%d,%d" % shape) % 5 == 0


def has_held_out_size(shape: Shape) -> bool:
    return not HELD_OUT_SIZES.isdisjoint(shape[1:])


def rows_of(path: Path) -> Iterator[dict[str, str]]:
    with gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as file:
        yield from csv.DictReader(file)


def read_products(folder: Path) -> dict[str, Timings]:
    by_gpu: dict[str, Timings] = defaultdict(dict)
    for path in sorted(folder.glob("aiconfigurator/gemm_bf16_*.csv.gz")):
        for row in rows_of(path):
            by_gpu[row["gpu"]][int(row["m"]), int(row["n"]), int(row["k"])] = float(row["time_us"])
    return by_gpu


def operator(shape: Shape) -> Json:
    """The collector took turns on copies of the operands, which is what opcost calls cold."""
    m, n, k = shape
    return {"op": "linear", "input": [m, k], "out_features": n, "bias": False, "dtype": "bf16", "cache": "cold"}


def import_products(db: Path, by_gpu: dict[str, Timings]) -> Path:
    lines = (operator(shape) | {"gpu": gpu, "time_us": us} for gpu in by_gpu for shape, us in by_gpu[gpu].items())
    return imported(db, lines)


def train_plain(by_gpu: dict[str, Timings]) -> object:
    return plain_model.train({gpu: (np.array([*t]), np.array([*t.values()])) for gpu, t in by_gpu.items()})


def query_command(db: Path, gpu: str) -> list[str]:
    return [str(PROGRAM), "query", "--db", str(db), "--no-shipped", "--gpu", gpu]


def score(db: Path, known: dict[str, Timings], gpu: str, test: Timings) -> list[str]:
    """A row of both models' median errors, and of how many times are in opcost's intervals."""
    with write_lines(db.with_name("questions"), map(operator, test)).open() as questions:
        output = subprocess.run(query_command(db, gpu), stdin=questions, stdout=subprocess.PIPE, check=True).stdout
    answers = [json.loads(line) for line in output.splitlines()]
    assert all(answer["source"] == "predicted" for answer in answers)
    real = np.array([*test.values()])
    plain = np.median(abs(plain_model.predict(train_plain(known), np.array([*test]), gpu) / real - 1))
    ours = np.median(abs(np.array([answer["time_us"] for answer in answers]) / real - 1))
    held = statistics.mean(map(holds, answers, real))
    return [gpu, f"{plain:.2%}", f"{ours:.2%}", f"{ours / plain - 1:+.0%}", f"{held:.1%}"]


def products(folder: Path, scratch: Path) -> None:
    by_gpu = read_products(folder)
    header = ["GPU", "Plain model", "opcost", "Difference", "In the 90% interval"]
    for title, is_test in (("A fifth held out", in_fifth), ("Values of n and k held out", has_held_out_size)):
        rows = []
        for gpu, timings in by_gpu.items():
            known = {gpu: {shape: us for shape, us in timings.items() if not is_test(shape)}}
            test = {shape: us for shape, us in timings.items() if is_test(shape)}
            rows.append(score(import_products(scratch / "one.db", known), known, gpu, test))
        print_table(title, header, rows)
    everything = import_products(scratch / "all.db", by_gpu)
    rows = [
        score(
            without_gpu(everything, gpu, scratch / "others.db"),
            {other: by_gpu[other] for other in by_gpu if other != gpu},
            gpu,
            {shape: us for shape, us in timings.items() if in_fifth(shape)},
        )
        for gpu, timings in by_gpu.items()
    ]
    print_table("The whole GPU held out", header, rows)


def seconds(command: Sequence[object], source: Path, cores: Sequence[int]) -> float:
    """The least of five runs on those cores."""
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cores)), *map(str, command)]
    times = []
    for _ in range(5):
        start = time.perf_counter()
        with source.open() as lines:
            subprocess.run(pinned, stdin=lines, stdout=subprocess.DEVNULL, check=True)
        times.append(time.perf_counter() - start)
    return min(times)


def speed(folder: Path, scratch: Path) -> None:
    known = {H100: read_products(folder)[H100]}
    db = import_products(scratch / "one.db", known)
    training_s = []
    for _ in range(3):
        start = time.process_time()
        trees = train_plain(known)
        training_s.append(time.process_time() - start)
    trees.save_model(scratch / "trees.json")  # type: ignore[attr-defined]
    dice = random.Random(1)
    shapes: dict[Shape, None] = {}
    while len(shapes) < 100_000:
        shape = (int(2 ** dice.uniform(0, 15)), 8 * int(2 ** dice.uniform(2, 12)), 8 * int(2 ** dice.uniform(2, 12)))
        if shape not in known[H100]:
            shapes[shape] = None
    questions = write_lines(scratch / "questions", map(operator, shapes))
    peer = [sys.executable, ROOT / "bench/plain_model.py", scratch / "trees.json", H100]
    cores = sorted(os.sched_getaffinity(0))
    cases = {
        f"100,000 predictions on {len(some)} core(s)": (
            seconds(peer, questions, some),
            seconds(query_command(db, H100), questions, some),
        )
        for some in (cores, cores[:1])
    }
    fitting_s = seconds([PROGRAM, "fit", "--db", db, "--no-shipped"], questions, cores[:1])
    cases[f"Fitting {len(known[H100]):,} timings on 1 core"] = (min(training_s), fitting_s)
    rows = [[name, f"{theirs:.2f} s", f"{ours:.2f} s"] for name, (theirs, ours) in cases.items()]
    print_table("Elapsed time", ["Task", "Python and XGBoost", "opcost"], rows)


def neusight_operators(folder: Path) -> Iterator[Json]:
    with_scalar = {"add_scalar": "add", "mul_scalar": "mul", "div_scalar": "div"}
    for kind in ("linear", "bmm", "vector"):
        for row in rows_of(folder / f"neusight/{kind}.csv.gz"):
            timing: Json = {"gpu": row["gpu"], "time_us": float(row["time_us"]) - HOST_OVERHEAD_US}
            if kind != "vector":
                batch, m, n, k = (int(row[size]) for size in ("batch", "m", "n", "k"))
                linear: Json = {"op": "linear", "input": [batch, m, k], "out_features": n}
                yield timing | (
                    linear if kind == "linear" else {"op": "matmul", "inputs": [[batch, m, k], [batch, k, n]]}
                )
                continue
            op, shape = row["op"], [int(row["rows"]), int(row["cols"])]
            if op in with_scalar:
                yield timing | {"op": with_scalar[op], "input": shape, "other": 3}
            elif op in with_scalar.values():
                yield timing | {"op": op, "inputs": [shape, shape]}
            elif not op.startswith("pow"):
                yield timing | {"op": op, "input": shape} | ({"dim": -1} if op == "softmax" else {})


def neusight(folder: Path, scratch: Path) -> None:
    everything = imported(scratch / "all.db", neusight_operators(folder))
    cases = []
    for row in rows_of(folder / "neusight/models.csv"):
        model = ROOT / f"bench/eager/{row['model']}.yaml"
        if row["mode"] == "inference" and row["fused"] == "no" and model.exists():
            db = without_gpu(everything, row["gpu"], scratch / "others.db")
            options = ["--db", db, "--no-shipped", "--gpu", row["gpu"], "--optimize", "none"]
            [estimate] = opcost("estimate", model, "--dim", f"batch={row['batch']}", *options)
            cases.append(
                (f"{row['gpu']}, {row['model']}, batch {row['batch']}", estimate, 1e3 * float(row["total_ms"]))
            )
    print_totals("NeuSight's models, with the GPU held out", cases)


def zoo(_: Path, scratch: Path) -> None:
    """Predicts a model from the problems of the others' schedules, less any that its own have too."""
    shipped = ["--db", scratch / "none.db", "--gpu", H100]
    measured = {
        (model, mode, optimize): opcost("estimate", model, "--mode", mode, "--optimize", optimize, *shipped)[0]
        for model in ZOO
        for mode in MODES
        for optimize in ("all", "none")
    }
    keys: dict[str, set[str]] = defaultdict(set)
    for (model, _mode, _optimize), estimate in measured.items():
        keys[model] |= {step["key"] for step in estimate["steps"]}
    timings = opcost("export", *shipped)
    cases = []
    for model in HELD_OUT_MODELS:
        others = set().union(*keys.values()) - keys[model]
        # The one product that is timed under sustained load is in no schedule.
        kept = (timing for timing in timings if timing["key"] in others or timing["sustained_us"])
        db = imported(scratch / "others.db", kept)
        for mode in MODES:
            [estimate] = opcost("estimate", model, "--mode", mode, "--db", db, "--no-shipped")
            cases.append((f"{model}, {mode}", estimate, measured[model, mode, "all"]["total_us"]))
    print_totals("A zoo model from the others, against its measured estimate", cases)


def sustained(folder: Path, _: Path) -> None:
    """The column of models/gpus.csv: the median share of the peak in products that take over 2 ms at the peak."""
    shares: dict[tuple[str, str], list[float]] = defaultdict(list)
    for path in [folder / "neusight/linear.csv.gz", *folder.glob("aiconfigurator/gemm_bf16_*.csv.gz")]:
        for row in rows_of(path):
            m, n, k = (int(row[size]) for size in "mnk")
            peak_us = 2e-6 * m * n * k / float(plain_model.DATASHEETS[row["gpu"]][f"{row['dtype']}_tflops"])
            if peak_us > 2000 and min(m, n, k) >= 1024:
                shares[row["gpu"], row["dtype"]].append(peak_us / float(row["time_us"]))
    rows = [[*names, len(all), f"{statistics.median(all):.2f}"] for names, all in sorted(shares.items())]
    print_table("Sustained share of the peak", ["GPU", "Type", "Products", "Share"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (products, neusight, zoo, speed, sustained)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timings", metavar="TIMINGS", type=Path)
    parser.add_argument("--part", action="append", choices=parts)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.part or parts:
            parts[name](arguments.timings, Path(scratch))


if __name__ == "__main__":
    main()
