"""Times layers of published models, at their real widths, beside ONNX Runtime.

pip install onnx onnxruntime

Weights are random. Ratios are ONNX Runtime's time over redpoll's, and the results must agree.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

import jax
import numpy as np
from cases import noise
from jax import Array, lax

TOLERANCE = 1e-4  # Of the largest result.

# The input's shape, and those of the weights that it passes through, with a ReLU after each.
MODELS: dict[str, tuple[tuple[int, ...], list[tuple[int, ...]]]] = {
    "smollm2_decode": ((1, 576), [(576, 1536), (1536, 576)] * 30),
    "smollm2_decode_batch8": ((8, 576), [(576, 1536), (1536, 576)] * 30),
    "smollm2_prefill": ((512, 576), [(576, 1536), (1536, 576)] * 2),
    "minilm_query": ((16, 384), [(384, 1536), (1536, 384)] * 6),
    "resnet50_stage1": ((1, 256, 56, 56), [(64, 256, 1, 1), (64, 64, 3, 3), (256, 64, 1, 1)] * 3),
    "resnet50_stage4": (
        (1, 2048, 7, 7),
        [(512, 2048, 1, 1), (512, 512, 3, 3), (2048, 512, 1, 1)] * 3,
    ),
}


def on_redpoll(x: np.ndarray, weights: list[np.ndarray]) -> Callable[[], Any]:
    @jax.jit
    def model(x: Array, weights: list[Array]) -> Array:
        for w in weights:
            x = jax.nn.relu(x @ w if w.ndim == 2 else lax.conv(x, w, (1, 1), "SAME"))
        return x

    arguments = jax.device_put((x, weights))
    return lambda: model(*arguments).block_until_ready()


def on_onnx_runtime(x: np.ndarray, weights: list[np.ndarray], threads: int) -> Callable[[], Any]:
    onnx, runtime = import_module("onnx"), import_module("onnxruntime")
    helper, nodes = onnx.helper, []
    for i, w in enumerate(weights):
        kind, padding = ("MatMul", {}) if w.ndim == 2 else ("Conv", {"auto_pad": "SAME_UPPER"})
        nodes.append(helper.make_node(kind, [f"x{i}", f"w{i}"], [f"y{i}"], **padding))
        nodes.append(helper.make_node("Relu", [f"y{i}"], [f"x{i + 1}"]))
    first, last = (
        [helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, x.shape)]
        for i in (0, len(weights))
    )
    constants = [onnx.numpy_helper.from_array(w, f"w{i}") for i, w in enumerate(weights)]
    graph = helper.make_graph(nodes, "layers", first, last, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    loaded = runtime.InferenceSession(model.SerializeToString(), options)
    return lambda: loaded.run(None, {"x0": x})[0]


def least_seconds(call: Callable[[], Any]) -> float:
    time.sleep(0.1)  # The other side's idle threads stop spinning.
    times: list[float] = []
    while len(times) < 5 or sum(times) < 0.2:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"some of {', '.join(MODELS)}")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="on each side")
    options = parser.parse_args()
    if unknown := set(options.only) - MODELS.keys():
        parser.error(f"no such model: {', '.join(unknown)}")
    os.environ["REDPOLL_THREADS"] = str(options.threads)
    jax.config.update("jax_platforms", "redpoll")

    wrong = []
    print(f"{'ms':24}{'redpoll':>9}{'ORT':>9}")
    for name in options.only or MODELS:
        shape, layers = MODELS[name]
        inputs = [layer[0] if len(layer) == 2 else np.prod(layer[1:]) for layer in layers]
        weights = [noise(*s, scale=(2 / n) ** 0.5) for s, n in zip(layers, inputs, strict=True)]
        x = noise(*shape)
        ours, theirs = on_redpoll(x, weights), on_onnx_runtime(x, weights, options.threads)
        expected = theirs()
        if not abs(ours() - expected).max() <= TOLERANCE * abs(expected).max():
            wrong.append(name)
        a, b = least_seconds(ours), least_seconds(theirs)
        print(f"{name:24}{1e3 * a:9.2f}{1e3 * b:9.2f}{b / a:7.2f}x", flush=True)
    if wrong:
        print("results differ:", *wrong)
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
