"""Taking a job's tree, config, reproducer, report and background from a syzbot URL or mail."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from kfc.arguments import Kernel
from kfc.inputs import BUG_URL, Contents, KernelFiles, as_file, read_file
from kfc.progress import note
from kfc_schemas.errors import BadInput
from kfc_schemas.spec import Reporter
from kfc_scraper import background
from kfc_scraper import reproduction as bugs
from kfc_scraper.background import Findings
from kfc_scraper.reproduction import OtherArchitecture, Reproduction, first_runnable
from kfc_scraper.settings import PUBLIC, ScraperSettings
from kfc_scraper.syzbot import Bug, bug_at
from kfc_scraper.syzbot_mail import Announcement, best_announcement, mails_in, reporter_at, reporter_in
from kfc_scraper.web import Unreadable, Web
from kfc_workspace.remotes import without_credentials


@dataclass(frozen=True)
class Fetched:
    tree: str
    commit: str
    kernel: Kernel
    """As if the user had downloaded the files. Those that were given stay."""
    reporter: Reporter
    findings: Findings

    def read(self) -> KernelFiles:
        files = self.kernel.read()
        files.reporter = self.reporter
        files.contents |= self.findings.contents
        files.target = msgspec.structs.replace(files.target, background=self.findings.background)
        return files


async def fetch(given: str | bytes, kernel: Kernel, commit: str | None = None) -> Fetched:
    url = BUG_URL.match(given) if isinstance(given, str) else None
    # Whoever types the URL of another dashboard has chosen that host.
    is_public = url is None or url[1].lower().endswith(PUBLIC["syzbot"].removeprefix("https:"))
    settings = ScraperSettings.load(syzbot_url=None if is_public else url and url[1], scraper_clone=kernel.clone)
    file = b"" if url else read_file(as_file(given), "mail")
    mail, mails = (None, []) if url else (best_announcement(file), mails_in(file))
    if not (url or mail):
        raise BadInput(f"{as_file(given)} is neither a folder nor a mail in which syzbot reports a bug")
    # Whoever has all the files may be offline.
    has_repro = mail and (kernel.repro or not mail.link("c reproducer"))
    has_all = has_repro and kernel.config and settings.scraper_clone
    bug: Bug | None
    async with Web(settings, "syzbot", note) as web:
        try:
            if not has_all:
                note(f"Fetching the bug's files from {web.base}")
            if mail is None:
                bug = await bug_at(web, str(given))
                crashes = bugs.reproductions(bug)
            else:
                bug = None if has_all else await _page_of(web, mail, has_clone=bool(settings.scraper_clone))
                crashes = [bugs.completed(bugs.announced(mail), bug) if bug else bugs.announced(mail)]
            crash, config = await _choose(web, crashes, has_config=bool(kernel.config))
            repro = await web.text(crash.repro_link) if crash.repro_link and not kernel.repro else ""
            report = crash.report if kernel.report else await bugs.report_of(web, crash)
            tree = settings.scraper_clone or await bugs.git_url(web, crash.repository)
        except Unreadable as error:
            raise BadInput(str(error)) from None
        commit = commit or bugs.commit_of(crash)
        if has_all:
            findings = background.findings(None, mails, report)
        else:
            findings = await background.gather(web, bug, mails, crash, report, note)
    if not (crash.repro_link or kernel.repro):
        note("syzbot has no C reproducer for this bug. Unless one is found, a patch can be compiled but not proven.")
    reporter = reporter_at(without_credentials(url.string)) if url else reporter_in(file)
    reporter = msgspec.structs.replace(reporter, repository=crash.repository if "://" in crash.repository else "")
    texts = {"config": config, "repro": bugs.marked(repro, crash, report), "report": report}
    files: dict[str, Any] = {
        name: Contents.named(f"<syzbot's {name}>", text.encode(errors="replace"))
        for name, text in texts.items()
        if text and not getattr(kernel, name)
    }
    return Fetched(tree, commit, replace(kernel, clone=None, **files), reporter, findings)


async def _page_of(web: Web, mail: Announcement, *, has_clone: bool) -> Bug | None:
    """A mail can do without the dashboard, unless only that knows where its tree is."""
    page = bug_at(web, f"/bug?extid={mail.extid}")
    is_optional = has_clone or "://" in bugs.announced(mail).repository
    return await (background.if_possible("the bug's page", page, note) if is_optional else page)


async def _choose(web: Web, crashes: list[Reproduction], *, has_config: bool) -> tuple[Reproduction, str]:
    """With a config of the user's no crash is refused, but one on x86 is still the best."""
    if not (has_config and crashes):
        return await first_runnable(web, crashes)
    if len({crash.config_link for crash in crashes}) > 1:
        with suppress(OtherArchitecture):
            return await first_runnable(web, crashes)
    return crashes[0], ""
