"""Measures tuning beside PyTorch on one GPU with one cuDNN: ResNet-50 and MobileNetV2 in bf16, channels last."""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from pathlib import Path

import pynvml
from common import MODES, ROOT, Json, json_lines, opcost, print_table, settings_of
from compiled import CompiledPeer

MODELS = ("resnet50", "mobilenet_v2")
SUITE = [(model, mode, 64) for mode in MODES for model in MODELS] + [("resnet50", "infer", 1)]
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


@cache
def torch_peer(*arguments: object) -> Json:
    return json_lines([sys.executable, ROOT / "bench/torch_peer.py", *arguments], cold=True)[0]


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


def convolutions(folder: Path, options: argparse.Namespace) -> None:
    times, winners = [], []
    for model in options.models:
        plain, tuned = torch_peer(model, "train", 64), torch_peer(model, "train", 64, "--benchmark")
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
        answers = tune_operators(operators, folder / f"{model}-normal.db", "normal")
        winners.append([model, "normal", *compare_winners(tuned["passes"], answers)])
    print_table("Tuning the convolutions", ["Model", "`cudnn.benchmark` adds", "opcost, quick", "Ratio"], times)
    print_table("Winner over PyTorch's pick", ["Model", "Effort", "Geometric mean", "Worst", "Over 1.03"], winners)


def peak_memory_during(work: Future[list[Json]]) -> int:
    pynvml.nvmlInit()
    gpu, peak = pynvml.nvmlDeviceGetHandleByIndex(0), 0
    while wait([work], timeout=0.1).not_done:
        peak = max(peak, pynvml.nvmlDeviceGetMemoryInfo(gpu, version=pynvml.nvmlMemory_v2).used)
    return peak


def whole_model_rows(folder: Path, options: argparse.Namespace) -> Iterator[list[str]]:
    gains = []
    for model, mode, batch in SUITE:
        if model not in options.models or mode not in options.modes:
            continue
        name, settings = f"{model}-{mode}-{batch}", [model, *settings_of(mode, batch)]
        (tuned,) = opcost("tune", *settings, "--db", folder / f"{name}.db", cold=True)
        (ran,) = opcost("run", *settings, "--db", folder / f"{name}.db")
        torch_us = torch_peer(model, mode, batch, "--benchmark")["step_us"]
        peer = CompiledPeer(opcost("check", *settings)[0], folder)
        compile_s, compiled_us = peer.compile_s(), peer.step_us()
        assert compile_s
        assert compiled_us
        gains.append([torch_us / ran["run_us"], compiled_us / ran["run_us"]])
        yield [
            name,
            *(f"{us / 1e3:.3f} ms" for us in (torch_us, compiled_us, ran["run_us"])),
            *(f"{gain:.2f}" for gain in gains[-1]),
            *(f"{seconds:.1f} s" for seconds in (compile_s, tuned["tuning"]["seconds"])),
            *(f"{share - 1:+.1%}" for share in (ran["total_us"] / ran["run_us"], ran["unoptimized_us"] / torch_us)),
        ]
    means = (f"{statistics.geometric_mean(column):.2f}" for column in zip(*gains, strict=True))
    yield ["Geometric mean", "", "", "", *means, "", "", "", ""]


def whole_models(folder: Path, options: argparse.Namespace) -> None:
    header = ["Model", "PyTorch", "Compiled", "`run`", "Gain", "Gain over compiled", "Compiling", "Tuning"]
    header += ["Estimate off", "Node by node off PyTorch"]
    print_table("Whole models", header, whole_model_rows(folder, options))


def tuning_twice(folder: Path, options: argparse.Namespace) -> None:
    rows = []
    for model in options.models:
        command = ["tune", model, *settings_of("train", 64), "--db"]
        with ThreadPoolExecutor() as pool:
            tuning = pool.submit(opcost, *command, folder / f"{model}-1.db", cold=True)
            used_bytes = peak_memory_during(tuning)
        (one,), (other,) = tuning.result(), opcost(*command, folder / f"{model}-2.db", cold=True)
        rows.append([
            model,
            f"{one['total_us'] / 1e3:.3f} and {other['total_us'] / 1e3:.3f} ms",
            f"{abs(other['total_us'] / one['total_us'] - 1):.2%}",
            opcost(*command, folder / f"{model}-1.db")[0]["tuning"]["measured"],
            *(f"{size / 2**20:.0f} MiB" for size in (one["tuning"]["peak_gpu_bytes"], used_bytes)),
        ])  # fmt: skip
    print_table("Tuning twice", ["Model", "Two estimates", "Apart", "Measured again", "Buffers", "Whole GPU"], rows)


def unusual_shapes(folder: Path, _options: argparse.Namespace) -> None:
    operators = [{"op": "conv", "bias": False, **operator} for operator in UNUSUAL.values()]
    answers = tune_operators(operators, folder / "unusual.db", "normal")
    rows = [
        [name, f"{answer['first_pick_us']:.0f} us", f"{answer['time_us']:.0f} us"]
        for name, answer in zip(UNUSUAL, answers, strict=True)
    ]
    print_table("Unusual shapes at normal effort", ["Problem", "First pick", "Tuned"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (convolutions, whole_models, tuning_twice, unusual_shapes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES, help="of the whole models")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the databases")
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.parts:
            parts[name](options.keep or Path(scratch), options)


if __name__ == "__main__":
    main()
