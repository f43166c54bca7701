"""The peer of `evaluate`: python plain_evaluate.py predictions.jsonl"""

import json
import statistics
import sys
from pathlib import Path

import nltk
import sentencex
from nltk.translate.bleu_score import corpus_bleu
from nltk.translate.meteor_score import meteor_score
from rouge_score.rouge_scorer import RougeScorer


def words(text: str) -> list[str]:
    sentences = sentencex.segment("en", text.lower())
    return [word for sentence in sentences for word in nltk.word_tokenize(sentence, preserve_line=True)]


if __name__ == "__main__":
    rows = [json.loads(line) for line in Path(sys.argv[1]).read_bytes().splitlines()]
    references, outputs = [[words(row["target"])] for row in rows], [words(row["prediction"]) for row in rows]
    scorer = RougeScorer(["rouge2", "rougeL"], use_stemmer=True)
    rouge = [scorer.score(row["target"], row["prediction"]) for row in rows]
    bleu2, bleu3 = corpus_bleu(references, outputs, [(1 / 2,) * 2, (1 / 3,) * 3])
    scores = {
        "bleu2": bleu2,
        "bleu3": bleu3,
        "meteor": statistics.fmean(map(meteor_score, references, outputs)),
    }
    scores |= {f"{name}_recall": statistics.fmean(each[name].recall for each in rouge) for name in rouge[0]}
    print(json.dumps({key: 100 * value for key, value in scores.items()}))
