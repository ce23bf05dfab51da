"""How to reach a NATS server that is not the private one, at `KFC_NATS_URL`: one URL, or a cluster's with commas."""

from pathlib import Path

from pydantic import Field, SecretStr

from kfc_bus.access import Access
from kfc_runtime.settings import Settings


class BusSettings(Settings):
    nats_replicas: int = Field(default=1, ge=1, le=5)
    """For streams that do not exist yet."""
    nats_user: str | None = None
    nats_password: SecretStr | None = None
    nats_ca: Path | None = None
    nats_cert: Path | None = None
    nats_key: Path | None = None

    @property
    def access(self) -> Access:
        # A secret that was made from a file often keeps the file's last newline.
        password = self.nats_password.get_secret_value().rstrip("\r\n") if self.nats_password else None
        return Access(self.nats_user, password, self.nats_ca, self.nats_cert, self.nats_key)
