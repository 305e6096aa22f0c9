"""Kernels against the faster of PyTorch eager and torch.compile, turn about and on every core. It needs PyTorch."""

import argparse
import statistics

import more_programs
import programs
import torch
import unseen_programs
from timing import keep_freed_memory, side_by_side

from pypto.runtime import RunConfig

CONFIG = RunConfig(backend="cpu")
CAP = 3.0
"""In a mean, no ratio counts for more: some CPUs have no fast BF16 or INT8 matmul in PyTorch."""


def seconds_of(program, inputs, peer):
    """Ours, eager PyTorch's and torch.compile's, once the results agree."""
    expected = peer(*inputs)
    result = torch.zeros(expected.shape)
    program(*inputs, result, config=CONFIG)
    tolerance = (1e-2 if expected.dtype == torch.bfloat16 else 1e-4) * expected.abs().max().item()
    torch.testing.assert_close(result, expected.float(), rtol=0, atol=tolerance)
    torch.compiler.reset()
    compiled = torch.compile(lambda *args: peer(*args), dynamic=False)
    compiled(*inputs)
    return side_by_side(
        lambda: program(*inputs, result, config=CONFIG), lambda: peer(*inputs), lambda: compiled(*inputs)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these workloads")
    parser.add_argument("--unseen", action="store_true", help="the ten that nothing is tuned on")
    parser.add_argument("--chart", metavar="FILE", help="draw the speeds, with matplotlib")
    options = parser.parse_args()
    keep_freed_memory()
    torch.manual_seed(0)
    print(f"{'':16}{'ours, ms':>12}{'eager':>12}{'compiled':>12}{'speed':>12}")
    speeds = {}
    for module in [unseen_programs] if options.unseen else [programs, more_programs]:
        for name, *case in module.workloads():
            if name in (options.names or [name]):
                ours, *theirs = seconds = seconds_of(*case)
                speeds[name] = min(theirs) / ours
                print(
                    f"{name:16}" + "".join(f"{time * 1e3:12.2f}" for time in seconds) + f"{speeds[name]:12.2f}",
                    flush=True,
                )
    mean = statistics.geometric_mean(min(speed, CAP) for speed in speeds.values())
    print(f"geometric mean, with no speed counted above {CAP:g}: {mean:.2f}")
    if options.chart:
        from chart import draw

        draw(options.chart, speeds, CAP)


if __name__ == "__main__":
    main()
