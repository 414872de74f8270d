"""A tiny Llama with random weights, which both local back ends can run, and a check for vLLM."""

import subprocess
import sys
from functools import cache
from importlib.util import find_spec

import pytest

from tests.samples import planted

ON_VLLM = {"backend": "vllm", "gpu_memory": 0.3}
_PROBE = "from vllm.platforms import current_platform as found; raise SystemExit(not found.device_type)"


@cache
def _vllm_has_a_device():
    quiet = "import os; os.environ.update(VLLM_NO_USAGE_STATS='1', DO_NOT_TRACK='1'); "
    return subprocess.run([sys.executable, "-c", quiet + _PROBE], capture_output=True).returncode == 0


def require_vllm():
    if find_spec("vllm") is None:
        pytest.skip("vLLM is not installed")
    if not _vllm_has_a_device():
        pytest.skip("this build of vLLM finds no device to run on")


def tiny_llama(folder):
    """Its vocabulary knows no answer, so each takes many tokens. The weights are large, so that prompts matter."""
    import torch
    from tokenizers import ByteLevelBPETokenizer, Tokenizer
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    vocabulary = ByteLevelBPETokenizer()
    texts = [item.sample.code for item in planted(50, 0)]
    vocabulary.train_from_iterator(texts, special_tokens=["</s>"], show_progress=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=Tokenizer.from_str(vocabulary.to_str()), eos_token="</s>")
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 128, "intermediate_size": 128, "num_attention_heads": 2, "num_hidden_layers": 1}
    ends = {"bos_token_id": 0, "eos_token_id": 0}
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=len(tokenizer), initializer_range=0.1, max_position_embeddings=4096, **sizes, **ends
    )
    LlamaForCausalLM(config).save_pretrained(folder)
    return folder
