"""Compares the errors of `opcost run` and of PyTorch at the same type, both against PyTorch in fp64.

Every output, gradient and running statistic is compared, on the same weights and with dropout off.
"""

import argparse
import copy
import itertools
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
from common import MODES, ROOT, Json, opcost, print_table
from namesakes import LANGUAGE, VISION, as_ours, make_namesake, outputs_of, pair_weights
from safetensors.torch import load_file, save_file
from twins import FORMATS, TYPES

Tensors = dict[str, torch.Tensor]


class Case:
    """One model in one type and mode, with its inputs and its outputs' gradients."""

    def __init__(self, description: Json, norm_bias: float, seed: int) -> None:
        torch.manual_seed(seed)
        dtype = TYPES[description["dtype"]]
        self.shapes = {weight["name"]: weight["shape"] for weight in description["weights"]}
        self.model = make_namesake(description["model"], description["dims"], dtype, norm_bias).train(
            description["mode"] == "train"
        )
        self.inputs = {one["name"]: self.random_input(one, dtype) for one in description["inputs"]}
        self.dy = {one["name"]: (torch.randn(one["shape"]) / 8).to(dtype) for one in description["outputs"]}
        self.pairs = pair_weights(self.model, list(self.inputs.values()), self.shapes)

    @staticmethod
    def random_input(one: Json, dtype: torch.dtype) -> torch.Tensor:
        if one["dtype"] != "int64":
            return torch.randn(one["shape"]).to(dtype)
        # Token 0 is padding, which PyTorch gives no gradient.
        return torch.randint(1, 30000, one["shape"]) if one["name"] == "tokens" else torch.randint(2, one["shape"])

    def weights(self, model: torch.nn.Module, *, results: bool) -> Tensors:
        """Under opcost's names: the weights, or else their gradients and the updated statistics."""
        state, found = model.state_dict(keep_vars=True), {}
        for ours, theirs in self.pairs.items():
            gradient = state[theirs].grad if results else None
            name, tensor = (ours, state[theirs]) if gradient is None else (f"{ours}.grad", gradient)
            found[name] = as_ours(model, theirs, tensor, self.shapes[ours])
        return found

    def given(self) -> Tensors:
        return (
            self.weights(self.model, results=False) | self.inputs | {f"{name}.grad": dy for name, dy in self.dy.items()}
        )

    def torch_results(self, layout: str | None) -> Tensors:
        """In fp64 where no layout is given."""
        model, inputs = copy.deepcopy(self.model), list(self.inputs.values())
        if layout is None:
            model, inputs = model.double(), [x.double() if x.is_floating_point() else x for x in inputs]
        elif layout == "nhwc" and (form := FORMATS.get(inputs[0].dim())):
            model, inputs = model.to(memory_format=form), [inputs[0].contiguous(memory_format=form)]
        outputs = outputs_of(model, inputs)
        results = {name: output.detach() for name, output in zip(self.dy, outputs, strict=True)}
        if not model.training:
            return results
        torch.autograd.backward(outputs, [dy.to(outputs[0].dtype) for dy in self.dy.values()])
        return results | self.weights(model, results=True)


def norms_of(ours: Tensors, theirs: Tensors, exact: Tensors) -> Tensors:
    """For each tensor, those of our error, of PyTorch's and of the tensor itself."""
    assert ours.keys() == exact.keys()
    return {
        key: torch.stack([*((side[key].double() - truth).norm() for side in (ours, theirs)), truth.norm()])
        for key, truth in exact.items()
    }


def run_case(case: Case, model: list[object], places: dict[str, list[object]], folder: Path) -> dict[str, Tensors]:
    """Its norms in each layout."""
    given, results = folder / "given.safetensors", folder / "results.safetensors"
    save_file(case.given(), given)
    exact, norms = case.torch_results(None), {}
    for layout, place in places.items():
        theirs = case.torch_results(layout)
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
        opcost("run", *model, *place, "--inputs", given, "--weights", given, "--results", results)
        norms[layout] = norms_of(load_file(results, device="cuda"), theirs, exact)
    return norms


def error_cells(draws: list[Tensors]) -> list[str]:
    norms = {key: torch.stack([draw[key] for draw in draws]).norm(dim=0).tolist() for key in draws[0]}
    ratios = sorted((mine / max(peer, 1e-300), key) for key, (mine, peer, _) in norms.items())
    relative = sorted(mine / max(whole, 1e-300) for mine, _, whole in norms.values())
    for ratio, key in ratios[-8:]:
        if ratio > 2:
            print(f"{key}: {ratio:.1f} times PyTorch's error", file=sys.stderr)
    middle = len(norms) // 2
    return [f"{relative[middle]:.1e}", f"{ratios[middle][0]:.2f}", f"{ratios[-1][0]:.2f}", ratios[-1][1]]


def compare(folder: Path, options: argparse.Namespace, worst: list[float]) -> Iterator[list[str]]:
    files = [folder / f"{name}.yaml" for name in options.models]
    for file in files:
        file.write_text(re.sub(r"\b(p|dropout): [\d.]+", r"\1: 0", (ROOT / "models" / file.name).read_text()))
    for dtype, mode in itertools.product(options.dtypes, options.modes):
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = dtype == "tf32"
        settings = ["--dtype", dtype, "--mode", mode, *(["--dim", f"batch={options.batch}"] if options.batch else [])]
        places = {layout: ["--layout", layout, "--db", options.db or folder / "costs.db"] for layout in options.layouts}
        for place in places.values():
            opcost("tune", *files, *settings, *place, "--effort", "quick")
        for file in files:
            (description,) = opcost("check", file, *settings)
            cases = (Case(description, options.norm_bias, seed) for seed in range(options.draws))
            draws = [run_case(case, [file, *settings], places, folder) for case in cases]
            for layout in places:
                cells = error_cells([draw[layout] for draw in draws])
                worst.append(float(cells[2]))
                yield [file.stem, dtype, layout, mode, *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=VISION + LANGUAGE, default=VISION + LANGUAGE)
    parser.add_argument("--dtypes", nargs="+", choices=TYPES, default=["bf16"])
    parser.add_argument("--layouts", nargs="+", choices=["nchw", "nhwc"], default=["nhwc"])
    parser.add_argument("--modes", nargs="+", choices=MODES, default=["train"])
    parser.add_argument("--batch", type=int, help="by default each model's own")
    parser.add_argument("--draws", type=int, default=4, help="sets of weights and inputs over which errors are pooled")
    parser.add_argument("--norm-bias", type=float, default=0, help="8 keeps ReLUs after batch norm from switching")
    parser.add_argument("--db", help="a database to use; what it lacks is tuned at quick effort")
    options = parser.parse_args()
    torch.set_default_device("cuda")
    header = ["Model", "Type", "Layout", "Mode", "Median error", "Median over PyTorch's", "Worst", "Worst tensor"]
    worst: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        print_table("Errors against fp64", header, compare(Path(folder), options, worst))
    sys.exit(max(worst) > 2)


if __name__ == "__main__":
    main()
