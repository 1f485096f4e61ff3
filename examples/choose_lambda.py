"""Choose the regularisation whose weights best match the exemplar SVM's, as Gharbi et al. do.

python examples/choose_lambda.py INDEX QUERIES.csv
"""

from pathlib import Path

import numpy as np
import typer

from lookalike import Index, read_queries

LAMBDAS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3)


def cosines(index, query, form):
    """Return how alike the SVM's weights are to those of each lambda."""

    def direction(model):
        weights = index.examine(query, model=model).template.weights.ravel()
        return weights / np.linalg.norm(weights)

    svm = direction("esvm:literal=yes")
    return [svm @ direction(f"whitening:form={form},ridge={value}") for value in LAMBDAS]


def main(index: Path, queries: Path, form: str = "tikhonov", count: int = 10) -> None:
    """Average over `count` of the file's queries. `form` is tikhonov, the paper's, or ridge."""
    collection, every = Index(index), read_queries(queries).queries()
    chosen = every[:: max(len(every) // count, 1)][:count]
    means = np.mean([cosines(collection, query, form) for query in chosen], axis=0)
    for value, mean in zip(LAMBDAS, means, strict=True):
        print(f"lambda {value:<6} cosine {mean:.3f}")
    print(f"--model whitening:form={form},ridge={LAMBDAS[means.argmax()]}")


if __name__ == "__main__":
    typer.run(main)
