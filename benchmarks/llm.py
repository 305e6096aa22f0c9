"""The decoder of examples/llm against `transformers`: the time of a decode step, and the agreement of top tokens.

It needs PyTorch, transformers and what the example needs.
"""

import argparse
import itertools
import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from timing import keep_freed_memory, side_by_side

sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / "llm"))

from checkpoint import DEFAULT_MODEL, Checkpoint
from decoder import ROWS, Decoder

from pypto.runtime import RunConfig

QUESTION = "Explain in detail how the tides work, and why there are two of them each day."
FED, CONTEXT, CAPACITY = 200, 64, 256


def peer_model(checkpoint, dtype):
    return transformers.AutoModelForCausalLM.from_pretrained(checkpoint.folder, dtype=dtype).eval()


def decoder_for(checkpoint, weights, sequences=1, runtime="tensormap"):
    config = RunConfig(backend="cpu", runtime=runtime)
    return Decoder(checkpoint.shape, weights, sequences=sequences, capacity=CAPACITY, config=config)


def choices(decoder, tokens, sequence=0):
    parts = [range(start, min(start + ROWS, len(tokens))) for start in range(0, len(tokens), ROWS)]
    return np.concatenate([decoder.step([tokens[n] for n in part], [sequence] * len(part), part)[1] for part in parts])


def step_times(decoder, peer, tokens, batch):
    """Each side decodes the token after `CONTEXT` cached ones, and picks the next."""
    for sequence in range(batch):
        choices(decoder, tokens[:CONTEXT], sequence)
    cache = peer(torch.tensor([tokens[:CONTEXT]] * batch), logits_to_keep=1).past_key_values
    last = torch.tensor([[tokens[CONTEXT]]] * batch)

    def theirs():
        peer(last, past_key_values=cache).logits.argmax(-1)
        cache.crop(-1)

    return side_by_side(lambda: decoder.step([tokens[CONTEXT]] * batch, range(batch), [CONTEXT] * batch), theirs)


@torch.inference_mode()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    options = parser.parse_args()
    keep_freed_memory()
    checkpoint = Checkpoint(options.model)
    weights, prompt = checkpoint.weights(), checkpoint.prompt(QUESTION)
    tokens, replayed = (
        [*prompt, *itertools.islice(decoder_for(checkpoint, weights, 1, runtime).greedy(prompt), FED - len(prompt))]
        for runtime in ("tensormap", "host-build-graph")
    )
    print(f"both runtimes give the same tokens: {tokens == replayed}")

    decoder = decoder_for(checkpoint, weights, ROWS)
    exact = peer_model(checkpoint, torch.float32)(torch.tensor([tokens])).logits[0].argmax(-1).numpy()
    print(f"the top token of transformers in FP32: at {(choices(decoder, tokens) == exact).sum()} of {FED} positions")

    peer = peer_model(checkpoint, torch.bfloat16)
    for batch in (1, ROWS):
        ours, theirs = step_times(decoder, peer, tokens, batch)
        print(f"batch {batch:2}: {ours * 1e3:.1f} ms, transformers in BF16 {theirs * 1e3:.1f} ms: {theirs / ours:.2f}x")


if __name__ == "__main__":
    main()
