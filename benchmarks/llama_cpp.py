"""The decoder of examples/llm against llama.cpp, with 16-bit weights and the same threads.

It needs what the example needs, `llama-batched-bench` on the path, and the same model as a GGUF file. On both sides a
step's time is the mean of 32 that follow 64 cached tokens, and each figure is the best of several, taken turn about.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from timing import best

sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / "llm"))

from checkpoint import DEFAULT_MODEL, Checkpoint
from decoder import Decoder

from pypto.runtime import RunConfig

CONTEXT, STEPS, SEQUENCES, PROMPT = 64, 32, 16, 512
ROUNDS = 3
THREADS = len(os.sched_getaffinity(0))
TITLES = "one token", f"{SEQUENCES} sequences", f"a prompt of {PROMPT}"


def their_seconds(gguf):
    def runs(prompt, steps, sequences):
        options = (
            f"-c 4096 -npp {prompt} -ntg {steps} -npl {sequences} -t {THREADS} -tb {THREADS} --output-format jsonl"
        )
        done = subprocess.run(["llama-batched-bench", "-m", gguf, *options.split()], capture_output=True, check=True)
        return [json.loads(line) for line in done.stdout.splitlines() if line.startswith(b"{")]

    one, several = runs(CONTEXT, STEPS, f"1,{SEQUENCES}")
    return one["t_tg"] / STEPS, several["t_tg"] / STEPS, min(run["t_pp"] for run in runs(PROMPT, 1, "1,1"))


def our_seconds(decoder, tokens):
    def steps(count):
        for position in range(CONTEXT, CONTEXT + STEPS):
            decoder.step(tokens[:count], range(count), [position] * count)

    prompt = best(lambda: decoder.prefill(tokens), 2)
    return best(lambda: steps(1), 1) / STEPS, best(lambda: steps(SEQUENCES), 1) / STEPS, prompt


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gguf", nargs="+", help="in FP16 or BF16; of several, the fastest counts for each figure")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    options = parser.parse_args()
    checkpoint, config = Checkpoint(options.model), RunConfig(backend="cpu", threads=THREADS)
    decoder = Decoder(checkpoint.shape, checkpoint.weights(), sequences=SEQUENCES, capacity=PROMPT, config=config)
    tokens = np.random.default_rng(0).integers(checkpoint.shape.vocab_size, size=PROMPT).tolist()
    for sequence in range(SEQUENCES):
        decoder.prefill(tokens[:CONTEXT], sequence)
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(our_seconds(decoder, tokens))
        theirs += map(their_seconds, options.gguf)
    for title, own, other in zip(TITLES, np.min(ours, 0), np.min(theirs, 0), strict=True):
        print(f"{title:16} {own * 1e3:8.1f} ms, llama.cpp {other * 1e3:8.1f} ms: {other / own:.2f} times as fast")


if __name__ == "__main__":
    main()
