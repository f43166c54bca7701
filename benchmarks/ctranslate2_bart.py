"""BART with random weights in CTranslate2, whose tokens here are the ids in writing."""

import tempfile
import types
from collections.abc import Callable

import ctranslate2
import torch
import transformers
from ml_collections import ConfigDict

from benchmarks.timing import Contestant
from benchmarks.workload import Workload
from planet_jax.examples import Tokens


def sampler(workload: Workload, config: ConfigDict, sources: Callable[[], list[Tokens]]) -> Contestant:
    translator, vocabulary, decode = (
        _convert(workload.torch_config(config)),
        workload.vocabulary,
        config.decode,
    )

    def run(_repeat: int) -> int:
        results = translator.translate_batch(
            [list(map(str, source)) for source in sources()],
            max_batch_size=decode.batch_size,  # it sorts them by length
            beam_size=1,
            sampling_topk=decode.top_k,
            sampling_topp=decode.top_p,
            min_decoding_length=decode.max_tokens,
            max_decoding_length=decode.max_tokens,
        )
        for result in results:
            vocabulary.decode(list(map(int, result.hypotheses[0])))
        return sum(len(result.hypotheses[0]) for result in results)

    run(0)
    return run


def _convert(shape: transformers.BartConfig) -> ctranslate2.Translator:
    shape.normalize_before = False  # the converter asks, and transformers no longer says
    converter = ctranslate2.converters.TransformersConverter("")
    converter.load_model = lambda *_, **__: transformers.BartForConditionalGeneration(shape)
    converter.load_tokenizer = lambda *_, **__: types.SimpleNamespace(
        get_vocab=lambda: {str(token): token for token in range(shape.vocab_size)},
        convert_ids_to_tokens=str,
        bos_token=str(shape.bos_token_id),
        eos_token=str(shape.eos_token_id),
        unk_token=str(shape.pad_token_id),
    )
    with tempfile.TemporaryDirectory() as folder:
        shape.save_pretrained(folder)
        converter._model_name_or_path = folder
        converted = converter.convert(f"{folder}/converted")
        return ctranslate2.Translator(
            converted, compute_type="float32", intra_threads=torch.get_num_threads()
        )
