"""Opening the store that the settings name. Only the libraries of that one are loaded."""

from contextlib import ExitStack

from kfc_history.base import Store as Store
from kfc_history.embedding import NO_MODEL, Embedder, chosen_model
from kfc_history.presence import FILE_NAME
from kfc_runtime.home import Home
from kfc_runtime.settings_file import setting


def open_store(home: Home) -> Store:
    """It is made if it is not there yet."""
    model = chosen_model()
    embedder = None if model.lower() == NO_MODEL else Embedder(model, home.cache / "models")
    if setting("KFC_WEAVIATE_URL"):
        from kfc_history.settings import HistorySettings
        from kfc_history.weaviate import WeaviateStore

        return WeaviateStore(HistorySettings.load(), embedder)
    from kfc_history.sqlite import SqliteStore

    return SqliteStore(home.state / FILE_NAME, embedder)


def existing_store(home: Home) -> Store | None:
    """The store, if it holds any case."""
    if setting("KFC_WEAVIATE_URL") or (home.state / FILE_NAME).exists():
        with ExitStack() as closing:
            if (store := closing.enter_context(open_store(home))).count():
                closing.pop_all()
                return store
    return None
