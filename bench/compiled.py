"""Times every model of the zoo beside torch.compile, with frozen weights for inference. Both replay a CUDA graph."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from common import MODES, ROOT, ZOO, Json, opcost, print_table


def layout_of(description: Json) -> str:
    """The faster one, for both sides."""
    return "nchw" if description["dtype"] == "fp32" else "nhwc"


class CompiledPeer:
    """Starts compiling at once, with empty caches in a new folder."""

    def __init__(self, description: Json, folder: Path, threads: int | None = None) -> None:
        own = tempfile.mkdtemp(dir=folder)
        env = os.environ | dict.fromkeys(("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"), own)
        if threads:
            env["TORCHINDUCTOR_COMPILE_THREADS"] = str(threads)
        command = [sys.executable, str(ROOT / "bench/compiled_peer.py"), layout_of(description), str(folder / "lock")]
        self.process = subprocess.Popen(command, env=env, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.process.stdin
        print(json.dumps(description), file=self.process.stdin, flush=True)

    def read(self, name: str) -> float | None:
        """Waits for it. None if the peer has failed."""
        assert self.process.stdout
        line = self.process.stdout.readline()
        return float(json.loads(line)[name]) if line else None

    def compile_s(self) -> float | None:
        return self.read("compile_s")

    def step_us(self) -> float | None:
        assert self.process.stdin
        self.process.stdin.close()
        time_us = self.read("step_us")
        self.process.kill()
        self.process.wait()
        return time_us


def run_ours(mode: str, folder: Path, options: argparse.Namespace) -> Iterator[tuple[Json, float]]:
    """Each model's description, and its time."""
    descriptions = opcost("check", *options.models, "--mode", mode)
    for layout in sorted(set(map(layout_of, descriptions))):
        own = [one for one in descriptions if layout_of(one) == layout]
        settings = [*(one["model"] for one in own), "--mode", mode, "--layout", layout]
        settings += ["--db", options.db or folder / "costs.db"]
        opcost("tune", *settings, "--effort", options.effort)
        yield from zip(own, (ran["run_us"] for ran in opcost("run", *settings)), strict=True)


def compare(folder: Path, options: argparse.Namespace) -> Iterator[list[object]]:
    ours = [case for mode in options.modes for case in run_ours(mode, folder, options)]
    peers = [CompiledPeer(description, folder, threads=2) for description, _ in ours]
    for peer in peers:
        peer.compile_s()
    for (description, ours_us), peer in zip(ours, peers, strict=True):
        theirs_us = peer.step_us()
        cells = [f"{theirs_us / 1e3:.3f} ms", f"{theirs_us / ours_us:.2f}"] if theirs_us else ["failed", ""]
        yield [description["model"], description["mode"], f"{ours_us / 1e3:.3f} ms", *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=ZOO, default=ZOO)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--effort", default="quick")
    parser.add_argument("--db", help="a database to use; what it lacks is tuned")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print_table("The zoo", ["Model", "Mode", "`run`", "`torch.compile`", "Gain"], compare(Path(folder), options))


if __name__ == "__main__":
    main()
