"""Compares the errors of `opcost run` and of PyTorch at the same type, both against PyTorch in fp64.

Every output, gradient and running statistic is compared, on the same weights and with dropout off.
"""

import argparse
import copy
import itertools
import re
import sys
import tempfile
from pathlib import Path

import torch
import torchvision
from common import MODELS, ROOT, opcost, print_table
from safetensors.torch import load_file, save_file

TYPES = {"fp32": torch.float32, "tf32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
FORMATS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}
Tensors = dict[str, torch.Tensor]


def make_model(name: str, dtype: torch.dtype) -> torch.nn.Module:
    """Batch norm stays in fp32, as in opcost and in mixed-precision training."""
    model: torch.nn.Module = torchvision.models.get_model(name).cuda()
    for path, module in model.named_modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
        elif isinstance(module, torch.nn.Conv2d | torch.nn.Linear):
            module.to(dtype)
        elif isinstance(module, torch.nn.BatchNorm2d):
            # With the default weights, rounding grows until 16-bit gradients are all noise on both sides.
            module.weight.data.uniform_(*((0.1, 0.2) if path.endswith("bn3") else (0.5, 1)))
            module.bias.data.uniform_(0, 1)
    return model


def weights_of(model: torch.nn.Module) -> list[torch.Tensor]:
    """In the order of `opcost check`."""
    return [tensor for tensor in model.state_dict(keep_vars=True).values() if tensor.is_floating_point()]


def torch_results(model: torch.nn.Module, names: list[str], image: torch.Tensor, dy: torch.Tensor) -> Tensors:
    results = {"logits": model(image)}
    if model.training:
        results["logits"].backward(dy)
        for name, tensor in zip(names, weights_of(model), strict=True):
            results |= {name: tensor} if tensor.grad is None else {f"{name}.grad": tensor.grad}
    return {name: tensor.detach().double() for name, tensor in results.items()}


def compare(folder: Path, name: str, dtype: str, mode: str, options: argparse.Namespace) -> list[list[str]]:
    yaml = folder / f"{name}.yaml"
    yaml.write_text(re.sub(r"\bp: [\d.]+", "p: 0", (ROOT / "models" / yaml.name).read_text()))
    model_options = [yaml, "--dim", f"batch={options.batch}", "--dtype", dtype, "--mode", mode]
    names = [weight["name"] for weight in opcost("check", *model_options)[0]["weights"]]

    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = dtype == "tf32"
    model = make_model(name, TYPES[dtype]).train(mode == "train")
    image = torch.randn(options.batch, 3, 224, 224, device="cuda").to(TYPES[dtype])
    dy = torch.randn(options.batch, 1000, device="cuda").to(TYPES[dtype])
    given, results = folder / "given.safetensors", folder / "results.safetensors"
    save_file(dict(zip(names, weights_of(model), strict=True)) | {"image": image, "logits.grad": dy}, given)
    exact = torch_results(copy.deepcopy(model).double(), names, image.double(), dy.double())

    rows = []
    for layout in options.layouts:
        twin = copy.deepcopy(model).to(memory_format=FORMATS[layout])
        theirs = torch_results(twin, names, image.contiguous(memory_format=FORMATS[layout]), dy)
        torch.cuda.synchronize()
        command = [*model_options, "--layout", layout, "--db", options.db or folder / "costs.db"]
        opcost("tune", *command, "--effort", "quick")
        opcost("run", *command, "--inputs", given, "--weights", given, "--results", results)
        ours = load_file(results, device="cuda")
        assert ours.keys() == exact.keys()
        errors = {key: [float((side[key] - exact[key]).norm()) for side in (ours, theirs)] for key in exact}
        ratios = sorted((mine / max(peer, 1e-300), key) for key, (mine, peer) in errors.items())
        typical = sorted(errors[key][0] / float(exact[key].norm()) for key in exact)[len(exact) // 2]
        print(name, dtype, layout, mode, "worst:", ratios[-3:], file=sys.stderr)
        middle, worst = ratios[len(ratios) // 2][0], ratios[-1][0]
        rows.append([name, dtype, layout, mode, f"{typical:.1e}", f"{middle:.2f}", f"{worst:.2f}"])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--dtypes", nargs="+", choices=TYPES, default=list(TYPES))
    parser.add_argument("--layouts", nargs="+", choices=FORMATS, default=list(FORMATS))
    parser.add_argument("--modes", nargs="+", choices=["train", "infer"], default=["train"])
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--db", help="a database to use; what it lacks is tuned at quick effort")
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, dtype, mode in itertools.product(options.models, options.dtypes, options.modes):
            rows += compare(Path(folder), name, dtype, mode, options)
    header = ["Model", "Type", "Layout", "Mode", "Median relative error", "Median over PyTorch's", "Worst"]
    print_table("Errors against fp64", header, rows)
    sys.exit(any(float(row[-1]) > 2 for row in rows))


if __name__ == "__main__":
    main()
