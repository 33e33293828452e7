"""Chats with SmolLM2, or a Llama of the same family, on any JAX backend. Decoding is greedy.

pip install huggingface_hub safetensors "tokenizers>=1"
JAX_PLATFORMS=redpoll python examples/chat.py --weights int8 "What is a redpoll?"

Without a question, it reads one from each line of its input.
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from jax import lax
from safetensors.numpy import load_file
from tokenizers import Tokenizer

BLOCK = 32  # Quantised weights have a scale for each block of this many inputs.
CHUNK = 64  # A prompt is read this many tokens at a time, so that one program serves all.
SYSTEM = "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n"
TURN = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
EMBEDDING = "model.embed_tokens.weight"

Weights = dict[str, Any]  # An array, or a pair of quantised values and their scales.
Cache = list[tuple[jax.Array, jax.Array]]  # By layer: keys and values, [position, head, width].


class Settings(NamedTuple):
    rope_theta: float
    rms_norm_eps: float


def model_file(model: str, name: str) -> str:
    return str(Path(model, name)) if Path(model).is_dir() else hf_hub_download(model, name)


def store(matrix: np.ndarray, form: str) -> Any:
    """With 4 bits, a byte holds a value from each half of a block."""
    if form in ("f32", "bf16"):
        return matrix.astype(np.float32 if form == "f32" else jnp.bfloat16)
    blocks = matrix.astype(np.float32).reshape(len(matrix), -1, BLOCK)
    extremes = np.take_along_axis(blocks, np.abs(blocks).argmax(-1, keepdims=True), -1)
    scales = np.where(extremes == 0, 1, extremes / (-127 if form == "int8" else -8))
    values = np.rint(blocks / scales)
    if form == "int8":
        return values.astype(np.int8), scales
    low, high = np.split(np.minimum(values + 8, 15).astype(np.uint8), 2, axis=-1)
    return low | high << 4, scales


def widen(stored: Any) -> jax.Array:
    """Under `jit`, redpoll does this inside the product that reads the result."""
    if not isinstance(stored, tuple):
        return jnp.asarray(stored, jnp.float32)
    values, scales = stored
    if values.dtype == jnp.uint8:
        values = jnp.concatenate([values & 15, values >> 4], axis=-1).astype(jnp.float32) - 8
    return jnp.reshape(values * scales, (len(scales), -1))


def load_weights(model: str, form: str) -> Weights:
    weights = {}
    for name, tensor in load_file(model_file(model, "model.safetensors")).items():
        # Four bits are too few for the embedding of so small a model.
        own_form = "int8" if form == "int4" and name == EMBEDDING else form
        weights[name] = jax.device_put(store(tensor, own_form if tensor.ndim == 2 else "f32"))
    return weights


def rotate(x: jax.Array, positions: jax.Array, theta: float) -> jax.Array:
    low, high = jnp.split(x, 2, axis=-1)
    rates = theta ** -np.linspace(0, 1, low.shape[-1], endpoint=False, dtype=np.float32)
    angles = positions[:, None, None] * rates
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], axis=-1)


@partial(jax.jit, static_argnums=(0, 1), donate_argnums=3)
def extend(
    settings: Settings,
    span: int,
    weights: Weights,
    cache: Cache,
    tokens: np.ndarray,
    start: int,
    count: int,
) -> tuple[jax.Array, Cache]:
    """Reads `count` tokens at positions from `start`, and returns the likeliest next one.

    The rest of `tokens` is padding. Attention looks at the first `span` slots of the cache.
    """

    def linear(name: str, x: jax.Array) -> jax.Array:
        return x @ widen(weights[f"{name}.weight"]).T

    def norm(name: str, x: jax.Array) -> jax.Array:
        power = jnp.square(x).mean(-1, keepdims=True)
        return x * lax.rsqrt(power + settings.rms_norm_eps) * widen(weights[f"{name}.weight"])

    positions = start + jnp.arange(len(tokens))
    is_visible = jnp.arange(span) <= positions[None, None, :, None]
    x = widen(jax.tree.map(lambda part: part[tokens], weights[EMBEDDING]))
    updated = []
    for layer, (keys, values) in enumerate(cache):
        name = f"model.layers.{layer}"
        h = norm(f"{name}.input_layernorm", x)
        query, key, value = (
            linear(f"{name}.self_attn.{part}_proj", h).reshape(len(x), -1, keys.shape[-1])
            for part in "qkv"
        )
        query, key = (rotate(part, positions, settings.rope_theta) for part in (query, key))
        keys = lax.dynamic_update_slice_in_dim(keys, key, start, axis=0)
        values = lax.dynamic_update_slice_in_dim(values, value, start, axis=0)
        updated.append((keys, values))
        mixed = jax.nn.dot_product_attention(query, keys[:span], values[:span], mask=is_visible)
        x += linear(f"{name}.self_attn.o_proj", mixed.reshape(len(x), -1))

        h = norm(f"{name}.post_attention_layernorm", x)
        h = jax.nn.silu(linear(f"{name}.mlp.gate_proj", h)) * linear(f"{name}.mlp.up_proj", h)
        x += linear(f"{name}.mlp.down_proj", h)
    head = "lm_head" if "lm_head.weight" in weights else "model.embed_tokens"
    return jnp.argmax(linear(head, norm("model.norm", x[count - 1]))), updated


class Conversation:
    def __init__(self, model: str, form: str, context: int) -> None:
        config = json.loads(Path(model_file(model, "config.json")).read_text())
        if config.get("model_type") != "llama" or config.get("rope_scaling"):
            sys.exit(f"{model} is not a Llama with plain rotary embeddings")
        self.settings = Settings(*(config[name] for name in Settings._fields))
        self.end_token = config["eos_token_id"]
        self.weights = load_weights(model, form)
        self.context, self.position = context, 0
        width = config["hidden_size"] // config["num_attention_heads"]
        shape = context + CHUNK, config["num_key_value_heads"], width
        self.cache: Cache = [
            (jnp.zeros(shape), jnp.zeros(shape)) for _ in range(config["num_hidden_layers"])
        ]

    def read(self, tokens: list[int]) -> int:
        """Takes up to a chunk of tokens, and returns the likeliest next one."""
        end = self.position + len(tokens)
        if end > self.context:
            sys.exit(f"\nthe conversation is longer than {self.context} tokens; raise --context")
        span = min(max(256, 1 << end.bit_length()), self.context)
        padded = np.resize(np.array(tokens, np.int32), 1 if len(tokens) == 1 else CHUNK)
        token, self.cache = extend(
            self.settings, span, self.weights, self.cache, padded, self.position, len(tokens)
        )
        self.position = end
        return int(token)

    def reply(self, prompt: list[int], limit: int) -> Iterator[int]:
        for start in range(0, len(prompt), CHUNK):
            token = self.read(prompt[start : start + CHUNK])
        for _ in range(limit):
            if token == self.end_token:
                return
            yield token
            token = self.read([token])


def stream(tokens: Iterator[int], tokenizer: Any, as_ids: bool) -> None:
    seen, shown, times = [], 0, [time.perf_counter()]
    for token in tokens:
        times.append(time.perf_counter())
        seen.append(token)
        text = " ".join(map(str, seen)) if as_ids else tokenizer.decode(seen)
        if not text.endswith("\N{REPLACEMENT CHARACTER}"):  # A character may span several tokens.
            print(text[shown:], end="", flush=True)
            shown = len(text)
    print()
    if len(seen) > 2:  # The median leaves out the steps that compile.
        first, rate = times[1] - times[0], 1 / np.median(np.diff(times[1:]))
        print(f"first token after {first:.2f} s, then {rate:.0f} a second", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description="Chats with a small language model.")
    add = parser.add_argument
    add("questions", nargs="*", help="what to ask, one turn each")
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a hub name or a folder")
    add("--weights", choices=["f32", "bf16", "int8", "int4"], default="bf16")
    add("--tokens", type=int, default=200, help="the most in one reply")
    add("--context", type=int, default=2048, help="the most in the conversation")
    add("--ids", action="store_true", help="print the tokens' numbers, not text")
    args = parser.parse_args()

    tokenizer = Tokenizer.from_file(model_file(args.model, "tokenizer.json")).compile()
    conversation = Conversation(args.model, args.weights, args.context)
    for question in args.questions or sys.stdin:
        before = "<|im_end|>\n" if conversation.position else SYSTEM
        prompt = tokenizer.encode(before + TURN.format(question.strip())).ids
        stream(conversation.reply(prompt, args.tokens), tokenizer, args.ids)


if __name__ == "__main__":
    main()
