"""Opening the store that the settings name. Only the libraries of that one are loaded."""

from contextlib import ExitStack

from kfc_history.base import Store as Store
from kfc_history.embedding import Embedder
from kfc_history.presence import FILE_NAME
from kfc_history.settings import NO_MODEL, HistorySettings
from kfc_runtime.home import Home


def open_store(home: Home) -> Store:
    """It is made if it is not there yet."""
    settings = HistorySettings.load()
    model = settings.embedding_model.strip()
    embedder = None if model.lower() == NO_MODEL else Embedder(model, home.cache / "models")
    if settings.weaviate_url:
        from kfc_history.weaviate import WeaviateStore

        return WeaviateStore(settings, embedder)
    from kfc_history.sqlite import SqliteStore

    return SqliteStore(home.state / FILE_NAME, embedder)


def existing_store(home: Home) -> Store | None:
    """The store, if it holds any case."""
    if HistorySettings.load().weaviate_url or (home.state / FILE_NAME).exists():
        with ExitStack() as closing:
            if (store := closing.enter_context(open_store(home))).count():
                closing.pop_all()
                return store
    return None
