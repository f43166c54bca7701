"""How alike texts are, by the cosine of their TF-IDF vectors."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

QUERIES_AT_ONCE = 256


class Index:
    def __init__(self, texts: Iterable[str]) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer  # slow to import, and seldom needed

        self._weights = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+")
        self._vectors = self._weights.fit_transform(texts)

    def similarities(self, queries: Sequence[str]) -> Iterator[np.ndarray]:
        """For each query, one for each text."""
        for start in range(0, len(queries), QUERIES_AT_ONCE):
            yield from (
                self._weights.transform(queries[start : start + QUERIES_AT_ONCE]) @ self._vectors.T
            ).toarray()
