"""Answer a question with a language model whose arithmetic is all in PyPTO.

It needs `pip install huggingface_hub jinja2 safetensors "tokenizers<1"`.
"""

import argparse
import itertools
import sys
import time

from checkpoint import DEFAULT_MODEL, Checkpoint
from decoder import Decoder
from sharded_decoder import ShardedDecoder
from tokenizers.decoders import DecodeStream

PAGE = 512  # the cache grows by this much, so that most questions share one compiled program


def answer(question: str, model: str, most: int, ranks: int = 1) -> None:
    checkpoint = Checkpoint(model)
    prompt = checkpoint.prompt(question)
    limit = checkpoint.config.get("max_position_embeddings", 2048)
    if not 0 < len(prompt) < limit:
        raise ValueError(f"the question has {len(prompt)} tokens, and this model takes 1 to {limit - 1}")
    capacity = min(limit, -(-(len(prompt) + most) // PAGE) * PAGE)
    if ranks == 1:
        decoder = Decoder(checkpoint.shape, checkpoint.weights(), capacity=capacity)
    else:
        decoder = ShardedDecoder(checkpoint.shape, checkpoint.weights(), ranks, capacity=capacity)
    stream, times = DecodeStream(skip_special_tokens=True), []
    for token in itertools.islice(decoder.greedy(prompt), most):
        times.append(time.perf_counter())
        if token in checkpoint.end_tokens:
            break
        print(stream.step(checkpoint.tokenizer, token) or "", end="", flush=True)
    print()
    if len(times) > 2:
        print(f"[{(len(times) - 2) / (times[-1] - times[1]):.0f} tokens a second]", file=sys.stderr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a folder, or a name on the Hugging Face hub")
    parser.add_argument("--max-tokens", type=int, default=256)
    parser.add_argument("--ranks", type=int, default=1, help="share the model out among so many chips")
    options = parser.parse_args()
    if options.ranks < 1:
        parser.error("--ranks takes a positive number")
    try:
        answer(options.question, options.model, options.max_tokens, options.ranks)
    except (OSError, ValueError, KeyError) as failure:
        sys.exit(f"error: {options.model}: {'it lacks ' * isinstance(failure, KeyError)}{failure}")
