"""The torchvision and transformers models that those of the zoo are named after."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
import torchvision
from common import Json
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

VISION = ("resnet18", "resnet50", "vgg16", "mobilenet_v2", "convnext_tiny", "vit_b_16", "r3d_18")
LANGUAGE = ("bert_base", "bert_large", "gpt2", "llama")


def language_model(name: str, dims: Json) -> nn.Module:
    import transformers

    sizes = {"hidden_size": dims["hidden"], "num_attention_heads": dims["heads"], "num_hidden_layers": dims["layers"]}
    if name == "gpt2":
        config = transformers.GPT2Config(**sizes, activation_function="gelu_pytorch_tanh", use_cache=False)
        return transformers.GPT2Model(config)
    if name == "llama":
        more = {
            "num_key_value_heads": dims["kv_heads"],
            "intermediate_size": dims["wide"],
            "vocab_size": dims["vocabulary"],
        }
        return transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, **more, use_cache=False))
    return transformers.BertModel(transformers.BertConfig(**sizes, intermediate_size=4 * dims["hidden"]))


def make_namesake(name: str, dims: Json, dtype: torch.dtype, norm_bias: float) -> nn.Module:
    """Without dropout. Batch norm stays in fp32, as in opcost and in mixed-precision training."""
    options = {"stochastic_depth_prob": 0} if name == "convnext_tiny" else {}
    model = language_model(name, dims) if name in LANGUAGE else torchvision.models.get_model(name, **options)
    for path, module in model.named_modules():
        if isinstance(module, nn.Dropout):
            module.p = 0
        elif isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
            # With the default weights, rounding grows until 16-bit gradients are all noise on both sides.
            module.weight.data.uniform_(*((0.1, 0.2) if path.endswith("bn3") else (0.5, 1)))
            module.bias.data.uniform_(norm_bias, norm_bias + 1)
            continue
        for parameter in module.parameters(recurse=False):
            # What starts at zero would leave the gradients before it zero.
            if parameter.abs().max() < 1e-5:
                parameter.data.normal_(0, 0.05)
            parameter.data = parameter.data.to(dtype)
    return model


def outputs_of(model: nn.Module, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
    result = model(inputs[0], token_type_ids=inputs[1]) if len(inputs) == 2 else model(*inputs)
    return [result] if isinstance(result, torch.Tensor) else list(result.to_tuple())


class FirstUses(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.order: dict[int, None] = {}

    def __torch_dispatch__(
        self, func: Callable[..., Any], _types: object, args: tuple[Any, ...], kwargs: Json | None = None
    ) -> object:
        self.order |= dict.fromkeys(id(argument) for argument in args if isinstance(argument, torch.Tensor))
        return func(*args, **(kwargs or {}))


def kind_of(name: str) -> str:
    return next((kind for kind in ("running_mean", "running_var", "bias") if name.endswith(kind)), "weight")


def pair_weights(model: nn.Module, inputs: list[torch.Tensor], shapes: dict[str, list[int]]) -> dict[str, str]:
    """PyTorch's name for each of opcost's: both use the tensors of each kind and size in the same order."""
    state = model.state_dict(keep_vars=True)
    theirs = {id(tensor): name for name, tensor in state.items() if tensor.is_floating_point()}
    training = model.training
    with FirstUses() as uses, torch.no_grad():
        outputs_of(model.eval(), inputs)
    model.train(training)
    queues = defaultdict(list)
    for name in (theirs[key] for key in uses.order if key in theirs):
        queues[kind_of(name), state[name].numel()].append(name)
    return {name: queues[kind_of(name), math.prod(shape)].pop(0) for name, shape in shapes.items()}


def as_ours(model: nn.Module, name: str, tensor: torch.Tensor, shape: list[int]) -> torch.Tensor:
    """GPT-2 keeps its matrices transposed."""
    owner = model.get_submodule(name.rpartition(".")[0])
    return (tensor.t() if type(owner).__name__ == "Conv1D" else tensor).detach().reshape(shape).contiguous()
