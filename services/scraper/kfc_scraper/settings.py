"""Which sites are read, and what is done with what they hold."""

import re
from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from kfc_runtime.settings import Settings

Site = Literal["syzbot", "bugzilla", "lore", "git"]

PUBLIC: dict[Site, str] = {
    "syzbot": "https://syzkaller.appspot.com",
    "bugzilla": "https://bugzilla.kernel.org",
    "lore": "https://lore.kernel.org",
    "git": "https://git.kernel.org",
}
GOOGLE_MIRROR = "https://kernel.googlesource.com"
"""It has git.kernel.org's repositories at the same paths."""


class ScraperSettings(Settings):
    syzbot_url: str | None = None
    bugzilla_url: str | None = None
    lore_url: str | None = None
    git_url: str | None = None
    syzbot_namespace: str = Field(default="upstream", pattern=r"^[\w.-]+$")
    scraper_hosts: str = ""
    """Other hosts that links may lead to, as `host` or `host:port`, separated by commas."""
    scraper_interval: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    scraper_filter: re.Pattern[str] | None = None
    scraper_daily_jobs: int = Field(default=5, ge=0)
    scraper_poll_seconds: float = Field(default=3600, gt=0, allow_inf_nan=False)
    scraper_max_cost: float = Field(default=10, ge=0, allow_inf_nan=False)
    scraper_clone: str | None = None

    @field_validator("syzbot_url", "bugzilla_url", "lore_url", "git_url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or parts.query:
            raise ValueError("it should look like https://host/path")
        if "@" in parts.netloc:
            raise ValueError("it may hold no user or password, as links to the site are stored")
        return url.strip().rstrip("/")

    def sites(self, source: Site) -> dict[Site, str]:
        """Whoever reads a mirror has not asked for the public sites, so then only those that are set count."""
        given = {site: url for site in PUBLIC if (url := getattr(self, f"{site}_url"))}
        return given if given.get(source, PUBLIC[source]) != PUBLIC[source] else PUBLIC | given
