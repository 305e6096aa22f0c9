"""examples/llm on tiny random checkpoints that transformers has saved, against what transformers makes of them."""

import importlib
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import tokenizers
import torch
import transformers

sys.path.insert(0, str(Path(__file__).parents[2] / "examples/llm"))
checkpoint, decoder, generate, sharded_decoder = map(
    importlib.import_module, ("checkpoint", "decoder", "generate", "sharded_decoder")
)

WORDS = 320
SIZES = {
    "vocab_size": WORDS,
    "hidden_size": 128,
    "intermediate_size": 176,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "bos_token_id": 0,
    "eos_token_id": 1,
}
# Its 16 frequencies fall on both sides of the band in which they are blended, and within it.
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
FAMILIES = {
    "llama3": lambda: transformers.LlamaConfig(**SIZES, rope_parameters=dict(LLAMA3_ROPE)),
    "qwen2": lambda: transformers.Qwen2Config(**SIZES, tie_word_embeddings=True),
    "qwen3": lambda: transformers.Qwen3Config(**SIZES, head_dim=128),
}
TEMPLATE = """\
{{- bos_token }}
{%- if tools is not none %}TOOLS{% endif %}
{%- if strftime_now is defined %}{{ strftime_now("%Y") | length }}{% endif %}
{% for message in messages %}
    {% if message.role != "user" %}{{ raise_exception("no user") }}{% endif %}
    {% generation %}{{ message | tojson }}{% endgeneration %}{{ eos_token }}
    {% break %}
{% endfor %}
{% if add_generation_prompt %}Answer:{% endif %}
"""
QUESTION = "Is <b> 'größer' & {{ 7 * 7 }}?"


def saved(folder, family):
    """The model, in FP32 but with weights that BF16 holds. It is saved in BF16, in several files."""
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(FAMILIES[family](), dtype=torch.bfloat16)
    for name, weight in model.named_parameters():
        spread = weight.shape[1] ** -0.5 if weight.ndim == 2 else 0.25
        torch.nn.init.normal_(weight, mean=1 if "norm" in name else 0, std=spread)
    model.save_pretrained(folder, max_shard_size="200KB")
    assert len(list(folder.glob("model-*.safetensors"))) > 2

    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    words = ["<s>", "</s>", *letters, *(f"word{n}" for n in range(WORDS - 2 - len(letters)))]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({word: n for n, word in enumerate(words)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=TEMPLATE
    ).save_pretrained(folder)
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("family", FAMILIES)
def test_logits_are_those_of_transformers(tmp_path, family, ranks):
    peer, ours = saved(tmp_path, family), checkpoint.Checkpoint(str(tmp_path))
    text = np.random.default_rng(0).integers(WORDS, size=150)
    expected = peer(torch.tensor(text[None])).logits[0].detach().numpy()
    if ranks == 1:
        model = decoder.Decoder(ours.shape, ours.weights(), capacity=256)
    else:
        model = sharded_decoder.ShardedDecoder(ours.shape, ours.weights(), ranks, capacity=256)
    np.testing.assert_allclose(model.prefill(text[:140])[0], expected[139], atol=0.05)
    np.testing.assert_allclose(model.step(text[140:], [0] * 10, range(140, 150))[0], expected[140:], atol=0.05)


def test_the_older_spelling_of_scaled_rope(tmp_path):
    peer = saved(tmp_path, "llama3")
    scaling = {name: value for name, value in LLAMA3_ROPE.items() if name != "rope_theta"}
    edit(tmp_path / "config.json", rope_parameters=None, rope_scaling=scaling, rope_theta=LLAMA3_ROPE["rope_theta"])
    frequencies = checkpoint.Checkpoint(str(tmp_path)).shape.frequencies()
    np.testing.assert_allclose(frequencies, peer.model.rotary_emb.inv_freq, rtol=1e-6)


@pytest.mark.parametrize(("family", "ranks"), [("qwen2", 1), ("qwen3", 1), ("qwen2", 2)])
def test_each_weight_is_read_once_and_a_rank_reads_only_its_shard(tmp_path, monkeypatch, family, ranks):
    saved(tmp_path, family)
    ours, read, reads = checkpoint.Checkpoint(str(tmp_path)), checkpoint.StoredWeight.__getitem__, {}

    def counted(weight, index):
        part = read(weight, index)
        reads.setdefault(weight.name, []).append(part.size)
        return part

    monkeypatch.setattr(checkpoint.StoredWeight, "__getitem__", counted)
    weights = ours.weights()
    if ranks == 1:
        decoder.Decoder(ours.shape, weights, capacity=256)
    else:
        sharded_decoder.ShardedDecoder(ours.shape, weights, ranks, capacity=256).close()
    for name, weight in weights.items():
        assert len(reads[name]) == ranks
        assert sum(reads[name]) == np.prod(weight.shape) * (ranks if "norm" in name else 1)


@pytest.mark.parametrize("place", ["file", "text", "list"])
def test_a_chat_is_laid_out_as_by_transformers(tmp_path, place):
    saved(tmp_path, "llama3")
    if place != "file":
        (tmp_path / "chat_template.jinja").unlink()
        template = TEMPLATE if place == "text" else [{"name": "default", "template": TEMPLATE}]
        bos_token = {"__type": "AddedToken", "content": "<s>", "special": True}
        edit(tmp_path / "tokenizer_config.json", chat_template=template, bos_token=bos_token)
    peer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    expected = peer.apply_chat_template([{"role": "user", "content": QUESTION}], add_generation_prompt=True)
    assert checkpoint.Checkpoint(str(tmp_path)).prompt(QUESTION) == expected["input_ids"]


def test_an_answer_stops_at_the_tokens_of_the_generation_config(tmp_path, capsys):
    peer, tokenizer = saved(tmp_path, "llama3"), transformers.AutoTokenizer.from_pretrained(tmp_path)
    prompt = checkpoint.Checkpoint(str(tmp_path)).prompt(QUESTION)
    answer = peer.generate(torch.tensor([prompt]), max_new_tokens=4, do_sample=False)[0, len(prompt) :].tolist()
    assert answer[-1] not in answer[:-1]
    edit(tmp_path / "generation_config.json", eos_token_id=[1, answer[-1]])
    generate.answer(QUESTION, str(tmp_path), 50)
    assert capsys.readouterr().out == tokenizer.decode(answer[:-1]).rstrip("\ufffd") + "\n"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "gemma2"}, "model_type 'gemma2'"),
        ({"hidden_act": "gelu"}, "hidden_act 'gelu'"),
        ({"rope_scaling": {"type": "yarn", "factor": 4}}, "rope_type 'yarn'"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"use_sliding_window": True}, "a sliding window"),
        ({"layer_types": ["full_attention", "sliding_attention"]}, "sliding_attention"),
        ({"attention_bias": True}, "attention_bias"),
        ({"quantization_config": {"quant_method": "awq"}}, "quantised"),
        ({"tie_word_embeddings": False}, "lack lm_head.weight"),
        ({"intermediate_size": 192}, "gate_proj.weight has the shape"),
        ({"model_type": "llama"}, "k_proj.bias, which this decoder would leave out"),
    ],
)
def test_what_it_cannot_run_is_refused(tmp_path, changes, words):
    saved(tmp_path, "qwen2")
    edit(tmp_path / "config.json", **changes)
    with pytest.raises(ValueError, match=words):
        checkpoint.Checkpoint(str(tmp_path)).weights()


def test_damaged_files_are_named(tmp_path):
    saved(tmp_path, "qwen2")
    ours, shard = checkpoint.Checkpoint(str(tmp_path)), max(tmp_path.glob("model-*.safetensors"))
    shard.write_bytes(shard.read_bytes()[:-100])
    with pytest.raises(ValueError, match=f"{shard.name} is damaged"):
        ours.weights()
    safetensors.torch.save_file({"packed": torch.zeros(4, dtype=torch.int32)}, shard)
    with pytest.raises(ValueError, match="quantised"):
        ours.weights()
    (tmp_path / "chat_template.jinja").write_text("{{ raise_exception('needs a system message') }}")
    with pytest.raises(ValueError, match="needs a system message"):
        ours.prompt(QUESTION)
