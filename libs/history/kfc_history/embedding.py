"""Vectors for short texts. The model is loaded on first use, and downloaded if need be."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from kfc_history.cases import Case
from kfc_history.signatures import title_of
from kfc_runtime.settings_file import setting
from kfc_text.showing import one_line

if TYPE_CHECKING:
    from fastembed import TextEmbedding

Vector = Sequence[float]

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
NO_MODEL = "none"

_WEIGHTS = "onnx/model_quantized.onnx"
_FILES = (_WEIGHTS, "config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
_LAYOUT = "kfc/mean-pooled"
_MAX_CHARS = 300
_BATCH = 8
_LOADING = threading.Lock()


class NoEmbeddings(Exception):
    """The model cannot be had. Search goes on by keywords."""


def chosen_model() -> str:
    """A Hugging Face repository, a folder with the same files, or `none`."""
    return (setting("KFC_EMBEDDING_MODEL") or DEFAULT_MODEL).strip()


def gist(case: Case) -> str:
    """Embedding a whole report is slow, and tells bugs apart worse than this does."""
    return ". ".join([title_of(case), *(fix.subject for fix in case.fixes if fix.subject)])


class Embedder:
    def __init__(self, name: str, cache: Path) -> None:
        self.name = name
        self._cache = cache
        self._model: TextEmbedding | None = None
        self._problem = ""

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        """Vectors of length 1. A model that failed to load is not tried again."""
        with _LOADING:
            if self._model is None and not self._problem:
                try:
                    self._model = _load(self.fetch())
                # The hub, the tokenizer and the ONNX runtime share no base class of errors.
                except Exception as error:
                    self._problem = one_line(str(error) or type(error).__name__, 160)
        if self._model is None:
            raise NoEmbeddings(
                f"the embedding model {self.name} is not available, so search is by keywords only ({self._problem})"
            )
        plain = [text[:_MAX_CHARS].replace("_", " ").encode(errors="replace").decode() for text in texts]
        from concurrent.futures import ThreadPoolExecutor

        model, batches = self._model, [plain[at : at + _BATCH] for at in range(0, len(plain), _BATCH)]
        # The runtime lets go of Python's lock, so each batch can have a core.
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            embedded = pool.map(lambda batch: list(model.embed(batch)), batches)
            return [vector.tolist() for batch in embedded for vector in batch]

    def fetch(self) -> Path:
        """The model's folder. The hub is asked only for files that the cache lacks."""
        if self.name.startswith(("/", ".", "~")) or Path(self.name).is_dir():
            return Path(self.name).expanduser()
        from huggingface_hub import snapshot_download, try_to_load_from_cache
        from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

        cached = [try_to_load_from_cache(self.name, file, cache_dir=self._cache) for file in _FILES]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[-1])).parent
        disable_progress_bars()
        return Path(snapshot_download(self.name, cache_dir=self._cache, allow_patterns=list(_FILES)))


def _load(folder: Path) -> "TextEmbedding":
    if not (folder / _WEIGHTS).is_file():
        raise FileNotFoundError(f"{folder} has no {_WEIGHTS}")
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    if all(model["model"] != _LAYOUT for model in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(
            _LAYOUT, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=_LAYOUT), dim=384, model_file=_WEIGHTS
        )
    # More threads for one batch mostly spin, as the texts are short.
    return TextEmbedding(_LAYOUT, cache_dir=str(folder), specific_model_path=str(folder), threads=1)
