"""The real embedding model. Tests download nothing, so `scripts/setup --tests` runs this module to fetch it."""

from kfc_history.embedding import DEFAULT_MODEL, Embedder
from tests.support.lab import CACHE

NAME = DEFAULT_MODEL

if __name__ == "__main__":
    Embedder(NAME, CACHE / "models").fetch()
