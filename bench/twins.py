"""PyTorch's version of a single operator, as `opcost query` spells it."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import torch
from common import Json
from torch import nn
from torch.nn import functional

TYPES = {"fp32": torch.float32, "tf32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
FORMATS = {4: torch.channels_last, 5: torch.channels_last_3d}
NOT_ATTRIBUTES = ("op", "input", "inputs", "dtype", "layout", "pass")
Twin = Callable[..., Any]


def rotary(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat((-second, first), -1) * sin


def make_rotary(x: torch.Tensor, base: float = 10000) -> Twin:
    positions, features = (torch.arange(n, device=x.device, dtype=torch.float64) for n in x.shape[-2:])
    angles = positions[:, None] * base ** (-(features % (x.shape[-1] // 2)) * 2 / x.shape[-1])
    return partial(rotary, cos=angles.cos().to(x.dtype), sin=angles.sin().to(x.dtype))


def make_module(op: str, x: torch.Tensor, a: Json) -> nn.Module | None:
    """For the operators that have parameters."""
    spatial = f"{max(x.dim() - 2, 1)}d"
    sized = {
        "conv": "Conv",
        "conv_transpose": "ConvTranspose",
        "batch_norm": "BatchNorm",
        "instance_norm": "InstanceNorm",
    }
    if op in sized:
        return getattr(nn, sized[op] + spatial)(x.shape[1], **a)
    if op in ("linear", "rnn", "lstm", "gru"):
        return getattr(nn, "Linear" if op == "linear" else op.upper())(x.shape[-1], **a)
    if op in ("layer_norm", "rms_norm"):
        norm = nn.LayerNorm if op == "layer_norm" else partial(nn.RMSNorm, eps=1e-6)
        return norm(**{"normalized_shape": x.shape[-1], **a})
    if op == "group_norm":
        return nn.GroupNorm(num_channels=x.shape[1], **a)
    return nn.Embedding(**a) if op == "embedding" else None


def make_function(op: str, x: torch.Tensor, a: Json) -> Twin:
    spatial = x.dim() - 2
    if op in ("max_pool", "avg_pool", "adaptive_avg_pool"):
        return partial(getattr(functional, f"{op}{spatial}d"), **a)
    if op in ("add", "sub", "mul", "div"):
        return lambda *inputs: reduce(getattr(torch, op), [*inputs, *a.values()])
    if op == "resize" and a.get("mode") == "linear":
        a = a | {"mode": ("linear", "bilinear", "trilinear")[spatial - 1]}
    special: dict[str, Twin] = {
        "attention": lambda *qkv: functional.scaled_dot_product_attention(
            *qkv, is_causal=bool(a.get("is_causal")), enable_gqa=qkv[0].shape[1] != qkv[1].shape[1]
        ),
        "cast": lambda x: x.to(TYPES[a["to"]]),
        "concat": lambda *inputs: torch.cat(inputs, **a),
        "expand": lambda x: x.expand(a["shape"]).contiguous(),
        "global_avg_pool": lambda x: getattr(functional, f"adaptive_avg_pool{spatial}d")(x, 1),
        "lrn": partial(functional.local_response_norm, **a),
        "max": partial(torch.amax, **a),
        "min": partial(torch.amin, **a),
        "pad": lambda x: functional.pad(x, [a["padding"]] * 2 * spatial, a.get("mode", "constant")),
        "flatten": partial(torch.flatten, start_dim=1),
        "resize": partial(functional.interpolate, **a),
    }
    if op == "rotary_embedding":
        return make_rotary(x, **a)
    return special.get(op) or partial(getattr(functional, op, None) or getattr(torch, op), **a)


def make_inputs(node: Json, device: str) -> list[torch.Tensor]:
    inputs = []
    for index, shape in enumerate(node.get("inputs") or [node["input"]]):
        if (node["op"], index) in (("embedding", 0), ("cross_entropy", 1)):
            inputs.append(torch.randint(node.get("num_embeddings") or node["inputs"][0][1], shape, device=device))
            continue
        values = torch.empty(shape, device=device, dtype=TYPES[node.get("dtype", "fp32")]).uniform_(-1, 1)
        if node.get("layout") == "nhwc" and len(shape) in FORMATS:
            values = values.contiguous(memory_format=FORMATS[len(shape)])
        inputs.append(values.requires_grad_())
    return inputs


def make_twin(node: Json, x: torch.Tensor) -> tuple[Twin, list[torch.Tensor]]:
    """The operator, and its parameters."""
    attributes = {name: value for name, value in node.items() if name not in NOT_ATTRIBUTES}
    module = make_module(node["op"], x, attributes)
    if module is None:
        return make_function(node["op"], x, attributes), []
    module.to(x.device, torch.float32 if node["op"] == "batch_norm" else TYPES[node.get("dtype", "fp32")])
    if node.get("layout") == "nhwc" and x.dim() in FORMATS:
        module.to(memory_format=FORMATS[x.dim()])
    return (lambda x: module(x)[0]) if isinstance(module, nn.RNNBase) else module, list(module.parameters())
