"""Reads a checkpoint in the format of Hugging Face: its sizes, its weights, its tokenizer and its chat template."""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path

import chat
import huggingface_hub
import layout
import ml_dtypes  # noqa: F401  # it teaches NumPy, and so safetensors, the dtype bfloat16
import numpy as np
import safetensors
import tokenizers
from architecture import shape_of

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_DTYPES = ("BF16", "F16", "F32")
_WHOLE, _INDEX = "model.safetensors", "model.safetensors.index.json"
_SMALL_FILES = ("*config.json", "tokenizer.json", "special_tokens_map.json", "chat_template.jinja", _INDEX)


@dataclasses.dataclass(frozen=True)
class StoredWeight:
    """One tensor in a file. The file is mapped only while a slice is read, so its pages do not pile up."""

    file: Path
    name: str
    shape: tuple[int, ...]

    def __getitem__(self, index) -> np.ndarray:
        with safetensors.safe_open(self.file, "numpy") as tensors:
            return tensors.get_slice(self.name)[index]


class Checkpoint:
    def __init__(self, model: str = DEFAULT_MODEL) -> None:
        """`model` is a folder, or a name on the Hugging Face hub."""
        is_local = Path(model).is_dir()
        self.folder = Path(model) if is_local else _downloaded(model, *_SMALL_FILES)
        self.config = self._json("config.json")
        self.shape = shape_of(self.config)
        if not is_local:  # only now, so that a model that cannot run is refused before its weights are fetched
            _downloaded(model, "model*.safetensors")
        self.tokenizer = tokenizers.Tokenizer.from_str((self.folder / "tokenizer.json").read_text("utf-8-sig"))
        ends = self._json_if_any("generation_config.json").get("eos_token_id", self.config.get("eos_token_id"))
        self.end_tokens = set(ends) if isinstance(ends, list) else {ends}

    def _json(self, name: str) -> dict:
        try:
            return json.loads((self.folder / name).read_bytes())
        except json.JSONDecodeError as failure:
            raise ValueError(f"its {name} is no JSON: {failure}") from None

    def _json_if_any(self, name: str) -> dict:
        return self._json(name) if (self.folder / name).exists() else {}

    def weights(self) -> dict[str, StoredWeight]:
        """The weights by name. Nothing of one is read until it is sliced."""
        if (self.folder / _WHOLE).exists():
            files = [_WHOLE]
        elif (self.folder / _INDEX).exists():
            files = sorted(set(self._json(_INDEX)["weight_map"].values()))
        else:
            raise ValueError(f"it has neither a {_WHOLE} nor a {_INDEX}")
        found = {weight.name: weight for file in files for weight in _weights_in(self.folder / file)}
        expected = layout.stored_shapes(self.shape)
        if self.config.get("tie_word_embeddings") and "lm_head.weight" not in found:
            del expected["lm_head.weight"]
        for name, shape in expected.items():
            if name not in found:
                raise ValueError(f"its weights lack {name}")
            if found[name].shape != shape:
                raise ValueError(f"its {name} has the shape {found[name].shape}, and its config.json implies {shape}")
        for name in sorted(found.keys() - expected.keys()):
            if not name.endswith("rotary_emb.inv_freq"):  # older checkpoints store what their config implies
                raise ValueError(f"it has a weight {name}, which this decoder would leave out")
        return found

    def prompt(self, question: str) -> list[int]:
        """The tokens of a one-turn chat. A model without a template just continues the text."""
        settings = self._json_if_any("special_tokens_map.json") | self._json_if_any("tokenizer_config.json")
        separate = self.folder / "chat_template.jinja"
        template = separate.read_text("utf-8-sig") if separate.exists() else settings.get("chat_template")
        if isinstance(template, list):
            template = {entry["name"]: entry["template"] for entry in template}["default"]
        if not template:
            return self.tokenizer.encode(question).ids
        special_tokens = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in settings.items()
            if name.endswith("_token") and isinstance(token, str | dict)
        }
        text = chat.rendered(template, [{"role": "user", "content": question}], special_tokens)
        return self.tokenizer.encode(text, add_special_tokens=False).ids


def _downloaded(model: str, *patterns: str) -> Path:
    return Path(huggingface_hub.snapshot_download(model, allow_patterns=list(patterns)))


def _weights_in(file: Path) -> list[StoredWeight]:
    found = []
    try:
        with safetensors.safe_open(file, "numpy") as tensors:
            for name in list(tensors.keys()):
                stored = tensors.get_slice(name)
                if stored.get_dtype() not in _DTYPES:
                    raise ValueError(f"its {name} is {stored.get_dtype()}, and quantised weights are not read")
                found.append(StoredWeight(file, name, tuple(stored.get_shape())))
    except safetensors.SafetensorError as failure:
        raise ValueError(f"its {file.name} is damaged: {failure}") from None
    return found
