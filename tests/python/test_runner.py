"""Those that need a GPU need the wheel's real worker too: run pytest on this file alone."""

import os

import opcost
import pytest
import torch
from opcost._runner import view_of
from torch import nn

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, 2, bias=False), nn.BatchNorm2d(16), nn.ReLU())
        self.body = nn.Conv2d(16, 16, 3, padding=1)
        self.words = nn.Embedding(9, 16)
        self.stem[1].running_mean.normal_()
        self.stem[1].running_var.uniform_(0.5, 2)

    def forward(self, image, word):
        features = self.stem(image)
        features = (features + self.body(features)).relu()
        return features, features.mean((2, 3)) * self.words(word) + 2


def draw():
    return torch.randn(4, 3, 17, 15), torch.randint(9, (4,))


def test_views_follow_type_strides_and_offset():
    memory = torch.arange(16, dtype=torch.bfloat16).view(torch.uint8)
    assert view_of(memory, ("x", "bf16", [2, 1, 3], [1, 0, 2], 8)).tolist() == [[[4, 6, 8]], [[5, 7, 9]]]


def test_refuses_training_and_missing_weights():
    with pytest.raises(opcost.Error, match="in training"):
        opcost.Runner("small.yaml")
    with pytest.raises(opcost.Error, match=r"conv_0\.weight"):
        opcost.Runner("small.yaml", mode="infer")
    with pytest.raises(opcost.Error, match="in training"):
        opcost.Runner(opcost.from_torch(Network(), draw()))


def test_needs_a_gpu_that_the_model_was_tuned_on():
    with pytest.raises(opcost.Error, match="not been tuned" if torch.cuda.is_available() else "no usable GPU"):
        opcost.Runner(opcost.from_torch(Network().eval(), draw()))


@needs_gpu
@pytest.mark.parametrize(("dtype", "tolerance"), [("fp32", 1e-4), ("bf16", 0.1)])
def test_matches_pytorch_on_any_stream(dtype, tolerance):
    torch.manual_seed(0)
    module = Network().eval()
    model = opcost.from_torch(module, draw())
    opcost.CostDB().tune(model, dtype=dtype, effort="quick")
    runner = opcost.Runner(model, dtype=dtype)
    calls = []
    for stream in (torch.cuda.default_stream(), torch.cuda.Stream(), torch.cuda.Stream()):
        image, word = draw()
        with torch.cuda.stream(stream):
            calls.append((runner(image.cuda(), word.numpy()), module(image, word)))
    torch.cuda.synchronize()
    for outputs, expected in calls:
        for output, truth in zip(outputs, expected, strict=True):
            torch.testing.assert_close(output.float().cpu(), truth, atol=tolerance, rtol=tolerance)
    with pytest.raises(opcost.Error, match="tuned for"):
        runner(image[:1], word)


@needs_gpu
@pytest.mark.skipif("OPCOST_TEST_CUDNN" not in os.environ, reason="needs the folder of another version of cuDNN")
def test_replays_no_plan_of_another_cudnn():
    model = opcost.from_torch(nn.Conv2d(3, 8, 3).eval(), torch.randn(2, 3, 9, 9))
    opcost.CostDB().tune(model, effort="quick", cudnn=os.environ["OPCOST_TEST_CUDNN"])
    with pytest.raises(opcost.Error, match="not been tuned"):
        opcost.Runner(model)
    opcost.CostDB().tune(model, effort="quick")
    assert opcost.Runner(model)(torch.randn(2, 3, 9, 9)).shape == (2, 8, 7, 7)


@needs_gpu
def test_the_manuals_example_runs(manual):
    module, images = nn.Conv2d(3, 8, 3), torch.randn(2, 3, 9, 9)
    names = {"opcost": opcost, "module": module, "images": images}
    exec(manual[2], names)
    torch.testing.assert_close(names["scores"].float().cpu(), module(images), atol=0.1, rtol=0.1)
