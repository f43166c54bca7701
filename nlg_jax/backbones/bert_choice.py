"""The BERT that a config names: a pretrained one, or the tiny random one."""

from collections import Counter
from collections.abc import Iterable

from flax import nnx
from jax.typing import DTypeLike
from tokenizers import BertWordPieceTokenizer, Tokenizer, normalizers, pre_tokenizers

from nlg_jax.backbones import pretrained
from nlg_jax.backbones.bert import Bert, BertConfig
from nlg_jax.settings import TINY

TINY_CONFIG = BertConfig(
    vocab_size=1024, hidden_size=64, num_hidden_layers=1, num_attention_heads=8, intermediate_size=128
)


def fetch(name: str, texts: Iterable[str]) -> tuple[BertConfig, Tokenizer]:
    """`texts` are read only by the tiny model, which takes its subwords from them."""
    if name == TINY:
        return TINY_CONFIG, frequent_word_tokenizer(texts, TINY_CONFIG.vocab_size)
    return BertConfig.from_pretrained(name), pretrained.read_tokenizer(pretrained.locate(name))


def build(name: str, config: BertConfig, dtype: DTypeLike, seed: int) -> Bert:
    if name == TINY:
        return nnx.jit(lambda rngs: Bert(config, dtype=dtype, rngs=rngs))(nnx.Rngs(seed))
    return Bert.from_pretrained(name, dtype=dtype)


def frequent_word_tokenizer(texts: Iterable[str], size: int) -> Tokenizer:
    """Frequent words and all letters. The library's own WordPiece trainer differs from run to run."""
    normalise, split = normalizers.BertNormalizer().normalize_str, pre_tokenizers.BertPreTokenizer()
    words = Counter(word for text in texts for word, _ in split.pre_tokenize_str(normalise(text)))
    letters = [letter for letter, _ in Counter("".join(words)).most_common(128)]
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *letters, *(f"##{letter}" for letter in letters)]
    pieces = list(dict.fromkeys(pieces + [word for word, _ in words.most_common()]))[:size]
    return Tokenizer.from_str(BertWordPieceTokenizer({piece: at for at, piece in enumerate(pieces)}).to_str())
