"""Taking a job's tree, config, reproducer, report and background from a syzbot URL or mail."""

import asyncio
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kfc_schemas.errors import BadInput
from kfcctl.render.terminal import note

if TYPE_CHECKING:
    from kfc.inputs import KernelFiles
    from kfc_schemas.spec import Reporter
    from kfc_scraper.background import Findings
    from kfc_scraper.reproduction import Reproduction
    from kfc_scraper.syzbot import Bug
    from kfc_scraper.syzbot_mail import Announcement
    from kfc_scraper.web import Web

_BUG_URL = re.compile(r"(https?://[^?#\s]+?)/bug\?\S*\b(?:ext)?id=", re.IGNORECASE)


@dataclass
class Extras:
    """What syzbot knows and no option of `fix` can say."""

    reporter: "Reporter | None" = None
    findings: "Findings | None" = None

    def add_to(self, files: "KernelFiles") -> None:
        from msgspec.structs import replace

        files.reporter = self.reporter
        if self.findings:
            files.contents |= self.findings.contents
            files.target = replace(files.target, background=self.findings.background)


@contextmanager
def filled_in(params: dict[str, Any], extras: Extras | None = None) -> Iterator[dict[str, Any]]:
    """The arguments of `fix`, as if the user had downloaded the files. Those that were given stay."""
    tree = params["tree"]
    if _BUG_URL.match(tree) or tree == "-" or Path(tree).is_file():
        with tempfile.TemporaryDirectory(prefix="kfc-syzbot-") as folder:
            yield params | asyncio.run(_fetch(params, Path(folder), extras or Extras()))
    elif params["clone"]:
        raise BadInput("--clone goes with a syzbot URL or mail in place of TREE")
    elif params["config"] is None:
        raise BadInput("--config is missing; only a syzbot URL or mail in place of TREE brings its own")
    else:
        yield params


async def _fetch(params: dict[str, Any], folder: Path, extras: Extras) -> dict[str, Any]:
    from msgspec.structs import replace

    from kfc.inputs import read_file
    from kfc_scraper import background
    from kfc_scraper import reproduction as bugs
    from kfc_scraper.settings import PUBLIC, ScraperSettings
    from kfc_scraper.syzbot import bug_at
    from kfc_scraper.syzbot_mail import best_announcement, mails_in, reporter_at, reporter_in
    from kfc_scraper.web import Unreadable, Web
    from kfc_workspace.remotes import without_credentials

    given = params["tree"]
    url = _BUG_URL.match(given)
    # Whoever types the URL of another dashboard has chosen that host.
    is_public = url is None or url[1].lower().endswith(PUBLIC["syzbot"].removeprefix("https:"))
    settings = ScraperSettings.load(syzbot_url=None if is_public else url and url[1], scraper_clone=params["clone"])
    file = b"" if url else read_file(Path(given), "mail")
    mail, mails = (None, []) if url else (best_announcement(file), mails_in(file))
    if not (url or mail):
        raise BadInput(f"{given} is neither a folder nor a mail in which syzbot reports a bug")
    # Whoever has all the files may be offline.
    has_repro = mail and (params["repro"] or not mail.link("c reproducer"))
    has_all = has_repro and params["config"] and settings.scraper_clone
    bug: Bug | None
    async with Web(settings, "syzbot", note) as web:
        try:
            if not has_all:
                note(f"Fetching the bug's files from {web.base}")
            if mail is None:
                bug = await bug_at(web, given)
                crashes = bugs.reproductions(bug)
            else:
                bug = None if has_all else await _page_of(web, mail, has_clone=bool(settings.scraper_clone))
                crashes = [bugs.completed(bugs.announced(mail), bug) if bug else bugs.announced(mail)]
            crash, config = await _choose(web, crashes, has_config=bool(params["config"]))
            repro = await web.text(crash.repro_link) if crash.repro_link and not params["repro"] else ""
            report = crash.report if params["report"] else await bugs.report_of(web, crash)
            tree = settings.scraper_clone or await bugs.git_url(web, crash.repository)
        except Unreadable as error:
            raise BadInput(str(error)) from None
        found: dict[str, Any] = {"tree": tree, "commit": params["commit"] or bugs.commit_of(crash)}
        if has_all:
            extras.findings = background.findings(None, mails, report)
        else:
            extras.findings = await background.gather(web, bug, mails, crash, report, note)
    if not (crash.repro_link or params["repro"]):
        note("syzbot has no C reproducer for this bug, so a patch can be compiled but not proven.")
    reporter = reporter_at(without_credentials(given)) if url else reporter_in(file)
    extras.reporter = replace(reporter, repository=crash.repository if "://" in crash.repository else "")
    for name, text in {"config": config, "repro": bugs.marked(repro, crash, report), "report": report}.items():
        if text and not params[name]:
            found[name] = folder / name
            found[name].write_text(text)
    return found


async def _page_of(web: "Web", mail: "Announcement", *, has_clone: bool) -> "Bug | None":
    """A mail can do without the dashboard, unless only that knows where its tree is."""
    from kfc_scraper.background import if_possible
    from kfc_scraper.reproduction import announced
    from kfc_scraper.syzbot import bug_at

    page = bug_at(web, f"/bug?extid={mail.extid}")
    is_optional = has_clone or "://" in announced(mail).repository
    return await (if_possible("the bug's page", page, note) if is_optional else page)


async def _choose(web: "Web", crashes: "list[Reproduction]", *, has_config: bool) -> "tuple[Reproduction, str]":
    """With a config of the user's no crash is refused, but one on x86 is still the best."""
    from kfc_scraper.reproduction import OtherArchitecture, first_for_x86

    if not (has_config and crashes):
        return await first_for_x86(web, crashes)
    if len({crash.config_link for crash in crashes}) > 1:
        with suppress(OtherArchitecture):
            return await first_for_x86(web, crashes)
    return crashes[0], ""
