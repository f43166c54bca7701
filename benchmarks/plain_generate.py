"""The peer of `generate`: python plain_generate.py FOLDER TEXT TOKENS"""

import sys

from transformers import BartForConditionalGeneration, PreTrainedTokenizerFast

if __name__ == "__main__":
    folder, text, tokens = sys.argv[1], sys.argv[2], int(sys.argv[3])
    tokenizer, model = (
        PreTrainedTokenizerFast.from_pretrained(folder),
        BartForConditionalGeneration.from_pretrained(folder),
    )
    sampling = {
        "do_sample": True,
        "top_k": 10,
        "top_p": 0.9,
        "min_new_tokens": tokens,
        "max_new_tokens": tokens,
    }
    print(tokenizer.decode(model.generate(tokenizer(text, return_tensors="pt").input_ids, **sampling)[0]))
