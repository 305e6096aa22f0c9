"""The decoder of examples/llm, as a tiny random model, against the same maths in FP64.

The model has what sets each family apart, all at once. tests/pytorch has each real family against transformers.
"""

import importlib.util
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from pypto.runtime import RunConfig


def example(name):
    spec = importlib.util.spec_from_file_location(name, Path(__file__).parents[1] / f"examples/llm/{name}.py")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


architecture, _, decoder, sharded_decoder = map(example, ("architecture", "layout", "decoder", "sharded_decoder"))

WIDTH, INNER, LAYERS, HEADS, KV_HEADS, HEAD, WORDS = 96, 272, 3, 6, 2, 32, 160
SHAPE = architecture.Shape(
    WIDTH, INNER, LAYERS, HEADS, KV_HEADS, HEAD, WORDS, 1e-5, 10000.0, has_biases=True, has_head_norms=True
)
MATRICES = {
    "self_attn.q_proj": (HEADS * HEAD, WIDTH),
    "self_attn.k_proj": (KV_HEADS * HEAD, WIDTH),
    "self_attn.v_proj": (KV_HEADS * HEAD, WIDTH),
    "self_attn.o_proj": (WIDTH, HEADS * HEAD),
    "mlp.gate_proj": (INNER, WIDTH),
    "mlp.up_proj": (INNER, WIDTH),
    "mlp.down_proj": (WIDTH, INNER),
    "self_attn.q_norm": (HEAD,),
    "self_attn.k_norm": (HEAD,),
    "input_layernorm": (WIDTH,),
    "post_attention_layernorm": (WIDTH,),
}


@pytest.fixture(scope="module")
def weights():
    generator = np.random.default_rng(3)
    shapes = {f"model.layers.{n}.{name}": shape for n in range(LAYERS) for name, shape in MATRICES.items()}
    shapes |= {"model.embed_tokens": (WORDS, WIDTH), "model.norm": (WIDTH,), "lm_head": (WORDS, WIDTH)}
    noise = {name: generator.standard_normal(shape) / np.sqrt(shape[-1]) for name, shape in shapes.items()}
    found = {f"{name}.weight": w + (w.ndim == 1) for name, w in noise.items()}
    for name in (name for name in shapes if name.endswith(("q_proj", "k_proj", "v_proj"))):
        found[f"{name}.bias"] = generator.standard_normal(shapes[name][0]) / 4
    return {name: w.astype(ml_dtypes.bfloat16) for name, w in found.items()}


def reference_logits(weights, tokens):
    def matrix(name):
        return weights[f"{name}.weight"].astype(np.float64)

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * matrix(name)

    def heads(x, name):
        return (x @ matrix(name).T + weights[f"{name}.bias"].astype(np.float64)).reshape(len(x), -1, HEAD)

    def turned(x):
        turns = np.exp(1j * np.outer(np.arange(len(x)), 10000.0 ** (-np.arange(0, HEAD, 2) / HEAD)))
        z = (x[..., : HEAD // 2] + 1j * x[..., HEAD // 2 :]) * turns[:, None]
        return np.concatenate([z.real, z.imag], -1)

    h = matrix("model.embed_tokens")[tokens]
    for layer in (f"model.layers.{n}" for n in range(LAYERS)):
        x = norm(h, f"{layer}.input_layernorm")
        q, k, v = (heads(x, f"{layer}.self_attn.{n}_proj") for n in "qkv")
        q, k = norm(q, f"{layer}.self_attn.q_norm"), norm(k, f"{layer}.self_attn.k_norm")
        k, v = (np.repeat(part, HEADS // KV_HEADS, axis=1) for part in (turned(k), v))
        odds = np.tril(np.exp(np.einsum("ihd,jhd->hij", turned(q), k) / np.sqrt(HEAD)))
        mixed = np.einsum("hij,jhd->ihd", odds / odds.sum(-1, keepdims=True), v)
        h = h + mixed.reshape(len(x), -1) @ matrix(f"{layer}.self_attn.o_proj").T
        x = norm(h, f"{layer}.post_attention_layernorm")
        gate, up = (x @ matrix(f"{layer}.mlp.{n}_proj").T for n in ("gate", "up"))
        h = h + (gate / (1 + np.exp(-gate)) * up) @ matrix(f"{layer}.mlp.down_proj").T
    return norm(h, "model.norm") @ matrix("lm_head").T


def feed(model, texts, sizes=(16, 1, 7, 16, 16, 16, 16, 16, 16, 16, 4)):
    """Two sequences, interleaved, in steps of several sizes. Returns the logits and the choices of each."""
    rows = [(token, n, position) for position, pair in enumerate(texts.T) for n, token in enumerate(pair)]
    logits, chosen = [], []
    for size in sizes:
        part, rows = rows[:size], rows[size:]
        step_logits, step_chosen = model.step(*zip(*part, strict=True))
        logits += list(step_logits.copy())
        chosen += list(step_chosen)
    return np.array(logits).reshape(-1, 2, WORDS).swapaxes(0, 1), np.array(chosen).reshape(-1, 2).T


TEXTS = np.random.default_rng(5).integers(WORDS, size=(2, 70))  # longer than one tile of keys


def test_logits_follow_the_maths_of_the_model(weights, backend, runtime):
    model = decoder.Decoder(
        SHAPE, weights, sequences=2, capacity=128, config=RunConfig(backend=backend, runtime=runtime)
    )
    logits, chosen = feed(model, TEXTS)
    np.testing.assert_allclose(logits, [reference_logits(weights, text) for text in TEXTS], atol=0.06)
    np.testing.assert_array_equal(chosen, logits.argmax(-1))


def test_a_prompt_in_chunks_fills_the_cache_for_later_steps(weights, backend):
    """The second chunk ends inside a tile, and so does the cache."""
    text = np.random.default_rng(7).integers(WORDS, size=decoder.CHUNK + 71)
    model = decoder.Decoder(SHAPE, weights, sequences=2, capacity=len(text), config=RunConfig(backend=backend))
    expected = reference_logits(weights, text)
    for sequence, length in ((1, len(text) - 1), (0, 3)):
        logits, chosen = model.prefill(text[:length], sequence)
        np.testing.assert_allclose(logits, expected[length - 1], atol=0.06)
        assert chosen == logits.argmax()
    logits, _ = model.step(text[[3, -1]], [0, 1], [3, len(text) - 1])
    np.testing.assert_allclose(logits, expected[[3, -1]], atol=0.06)


@pytest.mark.parametrize(("ranks", "runtime"), [(2, "tensormap"), (3, "host-build-graph")])
def test_shards_give_the_same_logits(weights, backend, runtime, ranks):
    """On three ranks, the last has no head of its own, and only part of its words and its inner width."""
    config = RunConfig(backend=backend, runtime=runtime)
    model = sharded_decoder.ShardedDecoder(SHAPE, weights, ranks, sequences=2, capacity=128, config=config)
    logits, chosen = feed(model, TEXTS[:, :12], sizes=(16, 1, 7))
    after_prompt, _ = model.prefill(TEXTS[0], 1)
    model.close()
    np.testing.assert_allclose(after_prompt, reference_logits(weights, TEXTS[0])[-1], atol=0.06)
    np.testing.assert_allclose(logits, [reference_logits(weights, text[:12]) for text in TEXTS], atol=0.06)
    np.testing.assert_array_equal(chosen, logits.argmax(-1))


def test_shards_are_clean_under_the_checker(weights, runtime):
    """Any finding would raise, and so would a warning."""
    config = RunConfig(runtime=runtime, check=True)
    model = sharded_decoder.ShardedDecoder(SHAPE, weights, 2, sequences=2, capacity=128, config=config)
    logits, _ = feed(model, TEXTS[:, :3], sizes=(4, 2))
    model.prefill(TEXTS[0, :19])
    model.close()
    np.testing.assert_allclose(logits, [reference_logits(weights, text[:3]) for text in TEXTS], atol=0.06)


def test_it_is_clean_under_the_checker_and_replays_its_layer(weights, runtime):
    model = decoder.Decoder(SHAPE, weights, capacity=128, config=RunConfig(runtime=runtime, check=True))
    args = model.arguments([5, 9, 2], [0, 0, 0], [0, 1, 2])
    report = model.program.compile(*args, config=model.config).run(*args)
    expected = (1, LAYERS - 1) if runtime == "host-build-graph" else (0, 0)
    assert (report.graphs_recorded, report.graphs_replayed) == expected


@pytest.mark.parametrize("platform", ["a2a3sim", "a5sim"])
def test_it_ports_back(weights, platform):
    """Any finding would raise, and so would a warning."""
    config = RunConfig(runtime="tensormap", platform=platform, portable=True)
    model = decoder.Decoder(SHAPE, weights, capacity=128, config=config)
    model.prefill(TEXTS[0])
    logits, chosen = model.step([5, 9], [0, 0], [70, 71])
    np.testing.assert_array_equal(chosen, logits.argmax(-1))
