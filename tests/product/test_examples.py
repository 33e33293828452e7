import json
import sys

import pytest
from support import ROOT, run


def test_demo_learns_on_both_backends():
    rows = [line.split() for line in run(sys.executable, ROOT / "examples/demo.py").splitlines()]
    losses = [float(row[-1]) for row in rows if row[:1] in (["redpoll"], ["XLA"]) and "ms" in row]
    assert len(losses) == 2 and max(losses) < 0.05


@pytest.mark.full
def test_gpt2_gives_the_tokens_that_xla_gives():
    command = [sys.executable, ROOT / "examples/gpt2.py", "--ids"]
    ours, stock = json.loads(run(*command)), json.loads(run(*command, JAX_PLATFORMS="cpu"))
    assert len(ours) == 40 and ours == stock


@pytest.mark.full
def test_chat_gives_the_tokens_that_xla_gives():
    question = "Why do birds sing?", "Say that again, shorter."
    command = [sys.executable, ROOT / "examples/chat.py", *question, "--tokens", "24", "--ids"]
    ours = run(*command, "--weights", "f32")
    assert len(ours.split()) > 24 and ours == run(*command, "--weights", "f32", JAX_PLATFORMS="cpu")


@pytest.mark.full
@pytest.mark.parametrize("weights", ["bf16", "int8", "int4"])
def test_chat_answers_with_narrow_weights(weights):
    command = [sys.executable, ROOT / "examples/chat.py", "What is the capital of France?"]
    assert "Paris" in run(*command, "--weights", weights, "--tokens", "16")
