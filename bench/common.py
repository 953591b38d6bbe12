"""What the benchmarks share: running opcost and child processes cold, and printing tables."""

import itertools
import json
import os
import resource
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = Path(os.environ.get("OPCOST", ROOT / "build/bin/opcost"))
ZOO = sorted(file.stem for file in (ROOT / "models").glob("*.yaml"))
MODES = ("train", "infer")
Json = dict[str, Any]


def json_lines(command: Sequence[object], *, cold: bool = False, check: bool = True) -> list[Json]:
    """Runs a command alone. A cold one starts with an empty cache of compiled kernels."""
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | ({"CUDA_CACHE_PATH": cache} if cold else {})
        output = subprocess.run([str(word) for word in command], env=env, check=check, stdout=subprocess.PIPE)
    return [json.loads(line) for line in output.stdout.splitlines()]


def opcost(*arguments: object, cold: bool = False, check: bool = True) -> list[Json]:
    return json_lines([PROGRAM, *arguments, "--json"], cold=cold, check=check)


def settings_of(mode: str, batch: int) -> list[str]:
    return ["--mode", mode, "--dim", f"batch={batch}", "--layout", "nhwc"]


def usage_of(*arguments: str | Path) -> resource.struct_rusage:
    """What one run of opcost takes, which must succeed."""
    with subprocess.Popen([PROGRAM, *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(str(cell) for cell in row) + " |", flush=True)
