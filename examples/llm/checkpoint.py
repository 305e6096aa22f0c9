"""Reads a Llama-family checkpoint: its sizes, its weights, its tokenizer and its chat template."""

from __future__ import annotations

import dataclasses
import json
import re
from pathlib import Path

import huggingface_hub
import ml_dtypes  # noqa: F401  # it teaches NumPy, and so safetensors, the dtype bfloat16
import numpy as np
import safetensors
import tokenizers
from decoder import Shape

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_DTYPES = ("BF16", "F16", "F32")


@dataclasses.dataclass(frozen=True)
class StoredWeight:
    """One tensor in a file. The file is open only while a slice is read, so its pages do not pile up."""

    file: Path
    name: str
    shape: tuple[int, ...]

    def __getitem__(self, index) -> np.ndarray:
        with safetensors.safe_open(self.file, "numpy") as tensors:
            return tensors.get_slice(self.name)[index]


class Checkpoint:
    def __init__(self, model: str = DEFAULT_MODEL) -> None:
        """`model` is a folder, or a name on the Hugging Face hub."""
        patterns = ["*config.json", "tokenizer.json", "model*.safetensors", "*.jinja"]
        is_local = Path(model).is_dir()
        self.folder = Path(model if is_local else huggingface_hub.snapshot_download(model, allow_patterns=patterns))
        self.config = self._json("config.json")
        self.shape = _shape(self.config)
        self.tokenizer = tokenizers.Tokenizer.from_str((self.folder / "tokenizer.json").read_text("utf-8-sig"))
        ends = self.config.get("eos_token_id")
        self.end_tokens = set(ends) if isinstance(ends, list) else {ends}

    def _json(self, name: str) -> dict:
        return json.loads((self.folder / name).read_bytes())

    def stored_weights(self) -> dict[str, StoredWeight]:
        """The weights by name. Nothing of one is read until it is sliced."""
        found = {}
        for file in sorted(self.folder.glob("*.safetensors")):
            with safetensors.safe_open(file, "numpy") as tensors:
                for name in list(tensors.keys()):
                    stored = tensors.get_slice(name)
                    if stored.get_dtype() not in _DTYPES or name.endswith(".bias"):
                        raise ValueError(
                            f"{file} has {name} in {stored.get_dtype()}: biases and quantised weights are not read"
                        )
                    found[name] = StoredWeight(file, name, tuple(stored.get_shape()))
        if not found:
            raise ValueError(f"{self.folder} has no weights in a .safetensors file")
        return found

    def weights(self) -> dict[str, np.ndarray]:
        return {name: weight[:] for name, weight in self.stored_weights().items()}

    def prompt(self, question: str) -> list[int]:
        """The tokens of a one-turn chat. A model without a template just continues the text."""
        settings = self._json("tokenizer_config.json") if (self.folder / "tokenizer_config.json").exists() else {}
        separate = self.folder / "chat_template.jinja"
        template = separate.read_text("utf-8-sig") if separate.exists() else settings.get("chat_template")
        if not template:
            return self.tokenizer.encode(question).ids
        return self.tokenizer.encode(_chat(template, settings, question), add_special_tokens=False).ids


def _chat(template: str, settings: dict, question: str) -> str:
    """ChatML is laid out here, with the template's own system message. Any other template needs jinja2."""
    if "<|im_start|>" in template and "bos_token" not in template:
        system = re.search(r"<\|im_start\|>system\n[^'\"{}]*<\|im_end\|>\n", template.replace("\\n", "\n"))
        return f"{system[0] if system else ''}<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
    try:
        from jinja2.sandbox import ImmutableSandboxedEnvironment
    except ImportError:
        raise ValueError("this model's chat template is not ChatML: `pip install jinja2` to apply it") from None
    tokens = {name: text for name, text in settings.items() if name.endswith("_token") and isinstance(text, str)}
    page = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(template)
    return page.render(messages=[{"role": "user", "content": question}], add_generation_prompt=True, **tokens)


def _shape(config: dict) -> Shape:
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    kinds = (
        config.get("model_type"),
        config.get("hidden_act", "silu"),
        rope.get("rope_type", rope.get("type", "default")),
    )
    if kinds != ("llama", "silu", "default"):
        raise ValueError(f"this decoder runs Llama models with SiLU and unscaled RoPE, and this one has {kinds}")
    heads = config["num_attention_heads"]
    defaults = {"num_key_value_heads": heads, "head_dim": config["hidden_size"] // heads, "rope_theta": 10000.0}
    known = defaults | {name: value for name, value in (config | rope).items() if value is not None}
    return Shape(**{field.name: known[field.name] for field in dataclasses.fields(Shape)})
