"""A cluster's store: one Weaviate collection for cases, and one for cursors. KFC supplies the vectors."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from uuid import NAMESPACE_URL, UUID, uuid5

import msgspec
import weaviate
from weaviate.classes.config import Configure, DataType, Property, Tokenization
from weaviate.classes.data import DataObject
from weaviate.classes.init import Auth
from weaviate.classes.query import Filter
from weaviate.exceptions import WeaviateBaseError

from kfc_history.base import FORMAT, Candidate, Store, check_format
from kfc_history.cases import Case
from kfc_history.cutoff import known_since
from kfc_history.embedding import NO_MODEL, Embedder, Vector
from kfc_history.settings import HistorySettings
from kfc_history.signatures import Signature, terms_of
from kfc_schemas.errors import InfrastructureError
from kfc_text.showing import one_line

_GRPC_PORT = 50051
_VECTOR = "gist"
_FORMAT_CURSOR = "kfc:format"
_KEYWORDS = 40
"""BM25 takes no weights, so light keywords would drown the heavy ones."""
_AT_ONCE = 50
"""Cases in one request or reply, which gRPC limits in size."""


def _stored(name: str) -> Property:
    return Property(name=name, data_type=DataType.TEXT, index_filterable=False, index_searchable=False)


_CASE_PROPERTIES = (
    _stored("name"),
    _stored("body"),
    _stored("signature"),
    Property(name="terms", data_type=DataType.TEXT, tokenization=Tokenization.WHITESPACE, index_filterable=False),
    Property(name="model", data_type=DataType.TEXT, tokenization=Tokenization.FIELD, index_searchable=False),
    Property(name="day", data_type=DataType.INT),
)


class WeaviateStore(Store):
    def __init__(self, settings: HistorySettings, embedder: Embedder | None = None) -> None:
        super().__init__(embedder)
        http, grpc = settings.weaviate_url, settings.weaviate_grpc_url
        assert http and http.host and http.port, "an HTTP URL always has a host and a port"
        self._place = f"Weaviate at {http.host}:{http.port}"
        with self._naming_failures():
            self._client = weaviate.connect_to_custom(
                http_host=http.host,
                http_port=http.port,
                http_secure=http.scheme == "https",
                grpc_host=(grpc and grpc.host) or http.host,
                grpc_port=(grpc and grpc.port) or _GRPC_PORT,
                grpc_secure=(grpc or http).scheme == "https",
                auth_credentials=Auth.api_key(key.get_secret_value()) if (key := settings.weaviate_key) else None,
                # One of the checks asks PyPI for the client's latest version.
                skip_init_checks=True,
            )
        try:
            self._cases = self._collection(settings.weaviate_collection, _CASE_PROPERTIES)
            self._cursors = self._collection(f"{settings.weaviate_collection}Cursors", [_stored("value")])
            if found := self.cursor(_FORMAT_CURSOR):
                check_format(int(found), self._place)
            else:
                self.set_cursor(_FORMAT_CURSOR, str(FORMAT))
        except BaseException:
            self.close()
            raise

    def get(self, ids: Sequence[str]) -> dict[str, Case]:
        cases = (msgspec.json.decode(body, type=Case) for body in self._fetch(self._cases, ids, "body"))
        return {case.id: case for case in cases}

    def count(self) -> int:
        with self._naming_failures():
            return int(self._cases.aggregate.over_all(total_count=True).total_count or 0)

    def cursor(self, name: str) -> str | None:
        return next(iter(self._fetch(self._cursors, [name], "value")), None)

    def set_cursor(self, name: str, value: str) -> None:
        self._write(self._cursors, [DataObject({"value": value}, _uuid(name))])

    def candidates(
        self, keywords: Mapping[str, float], vector: Vector | None, before: int | None, limit: int
    ) -> list[Candidate]:
        if not (keywords or vector):
            return []
        search = {
            "query": " ".join(list(keywords)[:_KEYWORDS]),
            "query_properties": ["terms"],
            "filters": Filter.by_property("day").less_than(before) if before else None,
            "return_properties": ["name", "signature", "model"],
        }
        with self._naming_failures():
            if vector:
                near = {"vector": list(vector), "target_vector": _VECTOR, "include_vector": [_VECTOR]}
                found = self._cases.query.hybrid(**search, **near, alpha=0.5, limit=2 * limit)
            else:
                found = self._cases.query.bm25(**search, limit=limit)
        model = self.embedder and self.embedder.name
        return [
            Candidate(
                each.properties["name"],
                msgspec.json.decode(each.properties["signature"], type=Signature),
                each.vector.get(_VECTOR) if each.properties["model"] == model else None,
            )
            for each in found.objects
        ]

    def put(self, entries: Sequence[tuple[Case, Signature]]) -> None:
        objects = [
            DataObject(
                {
                    "name": case.id,
                    "body": msgspec.json.encode(case).decode(),
                    "signature": msgspec.json.encode(signature).decode(),
                    "terms": " ".join(terms_of(signature)),
                    "model": NO_MODEL,
                    "day": known_since(case),
                },
                _uuid(case.id),
            )
            for case, signature in entries
        ]
        self._write(self._cases, objects)

    def unembedded(self, model: str, limit: int) -> list[Case]:
        with self._naming_failures():
            found = self._cases.query.fetch_objects(
                filters=Filter.by_property("model").not_equal(model),
                limit=min(limit, _AT_ONCE),
                return_properties=["body"],
            )
        return [msgspec.json.decode(each.properties["body"], type=Case) for each in found.objects]

    def close(self) -> None:
        self._client.close()

    def _set_vectors(self, model: str, vectors: Sequence[tuple[Case, Vector]]) -> None:
        with self._naming_failures():
            for case, vector in vectors:
                self._cases.data.update(_uuid(case.id), properties={"model": model}, vector={_VECTOR: list(vector)})

    def _collection(self, name: str, properties: Sequence[Property]) -> Any:
        collections = self._client.collections
        with self._naming_failures():
            if not collections.exists(name):
                try:
                    vectors = Configure.Vectors.self_provided(name=_VECTOR)
                    collections.create(name, properties=properties, vector_config=vectors)
                except WeaviateBaseError:
                    # Another replica may have been first.
                    if not collections.exists(name):
                        raise
            return collections.use(name)

    def _fetch(self, collection: Any, names: Sequence[str], field: str) -> list[str]:
        values = []
        with self._naming_failures():
            for start in range(0, len(names), _AT_ONCE):
                wanted = Filter.by_id().contains_any([_uuid(name) for name in names[start : start + _AT_ONCE]])
                found = collection.query.fetch_objects(filters=wanted, limit=_AT_ONCE, return_properties=[field])
                values += [each.properties[field] for each in found.objects]
        return values

    def _write(self, collection: Any, objects: Sequence[DataObject[Any, None]]) -> None:
        """A batch replaces the objects that have its ids, and reports failures one by one."""
        for start in range(0, len(objects), _AT_ONCE):
            with self._naming_failures():
                errors = collection.data.insert_many(objects[start : start + _AT_ONCE]).errors
            for error in errors.values():
                raise InfrastructureError(f"cannot use the history in {self._place}: {one_line(error.message)}")

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except WeaviateBaseError as error:
            raise InfrastructureError(f"cannot use the history in {self._place}: {one_line(str(error))}") from error


def _uuid(name: str) -> UUID:
    return uuid5(NAMESPACE_URL, name)
