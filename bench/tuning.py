"""Measures tuning beside PyTorch on one GPU with one cuDNN: ResNet-50 and MobileNetV2, batch 64, bf16, training."""

import argparse
import json
import statistics
import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

import pynvml
from common import ROOT, Json, json_lines, opcost, print_table

MODELS = ("resnet50", "mobilenet_v2")
PATCHES = {"input": [64, 3, 224, 224], "out_channels": 768, "kernel_size": 16, "stride": 16}
DEPTHWISE = {"input": [64, 192, 28, 28], "out_channels": 192, "kernel_size": 7, "padding": 3, "groups": 192}
DILATED = {"input": [8, 2048, 33, 33], "out_channels": 256, "kernel_size": 3, "padding": 12, "dilation": 12}
BF16 = {"dtype": "bf16", "layout": "nhwc"}
TF32 = {"dtype": "tf32", "layout": "nchw"}
UNUSUAL: dict[str, Json] = {
    "ViT patch embedding, backward data": {**PATCHES, **BF16, "pass": "backward_data"},
    "Depthwise 7x7, TF32, backward weights": {**DEPTHWISE, **TF32, "pass": "backward_weights"},
    "3x3 with dilation 12, TF32, forward": {**DILATED, **TF32, "pass": "forward"},
    "3x3 with dilation 12, backward weights": {**DILATED, **BF16, "pass": "backward_weights"},
}


def tune_operators(operators: list[Json], db: Path, effort: str) -> list[Json]:
    ops = db.with_suffix(".jsonl")
    ops.write_text("\n".join(json.dumps(operator) for operator in operators))
    return opcost("tune", "--ops", ops, "--db", db, "--effort", effort, cold=True)


def compare_winners(passes: list[Json], answers: list[Json]) -> list[str]:
    ratios = [ours["time_us"] / theirs["time_us"] for ours, theirs in zip(answers, passes, strict=True)]
    for ratio, ours in zip(ratios, answers, strict=True):
        if ratio > 1.03:
            print(f"{ratio:.3f}: {ours['time_us']:.1f} us on {ours['steps'][0]['key']}", file=sys.stderr)
    slower = sum(ratio > 1.03 for ratio in ratios)
    return [f"{statistics.geometric_mean(ratios):.3f}", f"{max(ratios):.3f}", f"{slower} of {len(ratios)}"]


def convolutions(folder: Path, models: list[str]) -> None:
    times, winners = [], []
    for model in models:
        peer = [sys.executable, ROOT / "bench/torch_peer.py", model]
        (plain,), (tuned,) = json_lines(peer, cold=True), json_lines([*peer, "--benchmark"], cold=True)
        operators = [one["operator"] for one in tuned["passes"]]
        db = folder / f"{model}-quick.db"
        answers = tune_operators(operators, db, "quick")
        (environment,) = opcost("list", "--db", db, "--no-shipped")
        major, minor, patch = map(int, environment["cudnn"].split("."))
        if tuned["cudnn"] != major * 10000 + minor * 100 + patch:
            sys.exit(f"PyTorch has cuDNN {tuned['cudnn']} but opcost {environment['cudnn']}: set LD_LIBRARY_PATH")

        added_s, ours_s = tuned["first_step_s"] - plain["first_step_s"], answers[0]["tuning"]["seconds"]
        times.append([model, f"{added_s:.2f} s", f"{ours_s:.2f} s", f"{ours_s / added_s:.2f}"])
        winners.append([model, "quick", *compare_winners(tuned["passes"], answers)])
        answers = tune_operators(operators, folder / f"{model}-0.db", "normal")
        winners.append([model, "normal", *compare_winners(tuned["passes"], answers)])
    print_table("Tuning the convolutions", ["Model", "`cudnn.benchmark` adds", "opcost, quick", "Ratio"], times)
    print_table("Winner over PyTorch's pick", ["Model", "Effort", "Geometric mean", "Worst", "Over 1.03"], winners)


def peak_memory_during(work: Future[list[Json]]) -> int:
    pynvml.nvmlInit()
    gpu, peak = pynvml.nvmlDeviceGetHandleByIndex(0), 0
    while wait([work], timeout=0.1).not_done:
        peak = max(peak, pynvml.nvmlDeviceGetMemoryInfo(gpu, version=pynvml.nvmlMemory_v2).used)
    return peak


def whole_models(folder: Path, models: list[str]) -> None:
    rows = []
    for model in models:
        commands = [[model, "--layout", "nhwc", "--db", folder / f"{model}-{attempt}.db"] for attempt in range(2)]
        (first,) = opcost("tune", *commands[0], cold=True)
        with ThreadPoolExecutor() as pool:
            tuning = pool.submit(opcost, "tune", *commands[1], cold=True)
            used_bytes = peak_memory_during(tuning)
        (second,) = tuning.result()
        (again,), (ran,) = opcost("tune", *commands[1]), opcost("run", *commands[1])
        rows.append([
            model,
            f"{first['total_us'] / 1e3:.3f} and {second['total_us'] / 1e3:.3f} ms",
            f"{abs(first['total_us'] / second['total_us'] - 1):.2%}",
            f"{second['first_pick_us'] / 1e3:.3f} ms",
            f"{ran['run_us'] / 1e3:.3f} ms",
            f"{second['tuning']['seconds']:.0f} s",
            again["tuning"]["measured"],
            f"{second['tuning']['peak_gpu_bytes'] / 2**20:.0f} MiB",
            f"{used_bytes / 2**20:.0f} MiB",
        ])  # fmt: skip
    header = ["Model", "Two tunings", "Apart", "First picks", "`run`", "Tuning", "Again", "Buffers", "Whole GPU"]
    print_table("Whole models at normal effort", header, rows)


def unusual_shapes(folder: Path, _models: list[str]) -> None:
    operators = [{"op": "conv", "bias": False, **operator} for operator in UNUSUAL.values()]
    answers = tune_operators(operators, folder / "unusual.db", "normal")
    rows = [
        [name, f"{answer['first_pick_us']:.0f} us", f"{answer['time_us']:.0f} us"]
        for name, answer in zip(UNUSUAL, answers, strict=True)
    ]
    print_table("Unusual shapes at normal effort", ["Problem", "First pick", "Tuned"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (convolutions, whole_models, unusual_shapes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the databases")
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.parts:
            parts[name](options.keep or Path(scratch), options.models)


if __name__ == "__main__":
    main()
