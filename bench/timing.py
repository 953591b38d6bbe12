"""Times PyTorch work on the GPU's clock."""

import statistics
from collections.abc import Callable

import torch


def replay_us(work: Callable[[], object], calls: int = 10) -> float:
    """One call's time with launches hidden, as the median over replays of a CUDA graph of several calls."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        work()
        graph.capture_begin()
        for _ in range(calls):
            work()
        graph.capture_end()
        samples = []
        for _ in range(5):
            start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            graph.replay()
            start.record()
            graph.replay()
            stop.record()
            stop.synchronize()
            samples.append(start.elapsed_time(stop) * 1e3 / calls)
    return float(statistics.median(samples))
