"""Where a history in Weaviate is."""

from pydantic import AnyHttpUrl, Field, SecretStr

from kfc_runtime.settings import Settings


class HistorySettings(Settings):
    weaviate_url: AnyHttpUrl | None = None
    weaviate_grpc_url: AnyHttpUrl | None = None
    """By default, port 50051 of the same host."""
    weaviate_key: SecretStr | None = None
    weaviate_collection: str = Field(default="KfcHistory", pattern=r"^[A-Z]\w*$")
