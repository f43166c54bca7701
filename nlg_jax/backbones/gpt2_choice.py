"""The GPT-2 that a config names: a pretrained one, or the tiny random one."""

from flax import nnx
from jax.typing import DTypeLike
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from nlg_jax.backbones import pretrained
from nlg_jax.backbones.gpt2 import Gpt2, Gpt2Config
from nlg_jax.settings import TINY

TINY_CONFIG = Gpt2Config(vocab_size=257, n_embd=64, n_layer=1, n_head=8, bos_token_id=256)  # reads bytes


def fetch(name: str) -> tuple[Gpt2Config, Tokenizer]:
    if name != TINY:
        tokenizer = pretrained.read_tokenizer(pretrained.locate(name))
        return Gpt2Config.from_pretrained(name), pretrained.for_plain_text(tokenizer)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({byte: index for index, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
    return TINY_CONFIG, tokenizer


def build(name: str, dtype: DTypeLike, seed: int) -> Gpt2:
    if name == TINY:
        return nnx.jit(lambda rngs: Gpt2(TINY_CONFIG, dtype=dtype, rngs=rngs))(nnx.Rngs(seed))
    return Gpt2.from_pretrained(name, dtype=dtype)
