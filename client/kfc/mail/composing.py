"""Putting a job's patch mail together."""

import os
import re
from dataclasses import dataclass, replace
from email.utils import parseaddr
from pathlib import Path

from kfc.mail import backtrace, message, notes, recipients, sequels, wire
from kfc.mail.past import Past, Unverified
from kfc.mail.prose import formatted, single_line
from kfc.mail.recipients import Person, Recipients
from kfc_bus.service import Blobs
from kfc_crash.parser import parse
from kfc_runtime.settings import Settings
from kfc_schemas.earlier import Backport, Revision
from kfc_schemas.errors import BadInput
from kfc_schemas.job import KNOWN_FIX_ATTEMPT, Job, Submission
from kfc_schemas.project import ProjectEvidence
from kfc_schemas.spec import Reporter, Validate
from kfc_schemas.values import Source
from kfc_scraper.syzbot_mail import reporter_in
from kfc_text.showing import readable
from kfc_workspace import remotes
from kfc_workspace.diffs import as_text
from kfc_workspace.git import READ_ONLY, clean_environment, git, users_environment
from kfc_workspace.mending import apply_mended
from kfc_workspace.mending.mails import first_posted
from kfc_workspace.scan import Change, render
from kfc_workspace.trees import Tree
from kfc_workspace.workspace import PatchDoesNotApply, Workspace

_NOBODY = ("KFC", "kfc@example.invalid")
_PUBLIC_URL = re.compile(r"(?:https?|git)://[!-~]+")
_SYZBOT = re.compile(r"\bsyzbot\+\w+@")
_TESTS_NAMED = 10


class MailSettings(Settings):
    mail_from: str = ""
    mail_assisted_by: bool = False


@dataclass(frozen=True)
class Draft:
    data: bytes
    cautions: tuple[str, ...]
    """For the sender: doubts about the patch, and what was left out."""
    message: str
    """The commit's, as `git am` would write it."""
    author: str | None


async def compose(job: Job, chosen: Submission, patch: bytes, tree: Tree, blobs: Blobs, scratch: Path) -> Draft:
    settings, is_kernel = MailSettings.load(), job.spec.target.kind == "kernel"
    past = Past(tree.history, scratch / "past") if tree.history else None
    changes, is_on_commit = await _changes(tree, patch, past, scratch)
    base = tree.history.commit if tree.history and is_on_commit else None
    diff = await render(changes, scratch / "diff")
    is_own, is_backport = job.given_patch is not None, isinstance(job.earlier, Backport)
    form = await sequels.of(job, chosen, blobs) or sequels.Sequel(await _written(job, chosen, blobs))
    written = form.written
    subject = written.subject or message.subject_for(job.title or "a failure")
    if is_kernel and not (is_own and written.subject):
        path = changes[0].path
        subject = message.prefixed(subject, await past.recent_subjects(path) if past else [], path)
    report = job.spec.target.report
    reporter = job.spec.reporter or (reporter_in(await blobs.get(report)) if report else Reporter())
    guilty = job.blame and job.blame.commit
    if guilty and not (is_own and written.citations):
        written = replace(written, citations=(message.Citation(guilty.id, guilty.subject[:100]), *written.citations))
    fixes, omissions = ([], []) if form.keeps_fixes else await _fixes(written, past)
    people = await _recipients(tree, changes, scratch)
    if people.problem and is_kernel:
        omissions.append(f"No recipients: {people.problem}.")
    if past and not is_on_commit:
        omissions.append("No base commit: the patch is on top of uncommitted changes to its files.")
    if not written.body.strip():
        omissions.append("No root cause: the patch came without an explanation.")

    tags = [*fixes, *_reporter_tags(reporter, written.tags), *written.tags]
    if settings.mail_assisted_by and (not is_own or (job.earlier and chosen.patch.attempt != KNOWN_FIX_ATTEMPT)):
        tags.append(f"Assisted-by: {':'.join(filter(None, ['KFC', notes.model_of(job)]))}")
    short = subject if is_backport else message.shortened(subject)
    failure = await _failure(job, written.body, changes, blobs)
    if is_own and written.body.strip() and not _was_lost(failure, job, written.body):
        failure = ""
    paragraphs = [f"{subject}." if short != subject else "", written.body, failure]
    below = [*notes.warnings(chosen), notes.disclosure(job, chosen), notes.testing(job, chosen), "\n".join(omissions)]
    if job.blame:
        below.insert(-1, f"Bisection: {job.blame.reason}.")
    is_reported = reporter.address or reporter.url or _SYZBOT.search(" ".join(written.tags))
    if is_kernel and is_reported and not form.is_for_stable:
        below.append(notes.syzbot_draft(reporter.repository or await _public_url(job.spec.source), base))
    commit_message = "\n\n".join(filter(None, [formatted("\n\n".join(paragraphs)), "\n".join(dict.fromkeys(tags))]))
    remarks = formatted("\n\n".join([form.changelog, *below]))
    body = f"{commit_message}\n---\n{remarks}\n\n{await _diffstat(diff, scratch)}\n".lstrip("\n").encode() + diff
    if base:
        body += f"\nbase-commit: {base}\n".encode()
    author = await _author(written.author, settings, job.spec.source)
    if author == _NOBODY:
        omissions.append("No author: set git's user.name and user.email, or KFC_MAIL_FROM.")
    to, cc = ((sequels.STABLE,), (*people.to, *people.cc)) if form.is_for_stable else (people.to, people.cc)
    cc = (*cc, *([("", reporter.address)] if reporter.address else []))
    cc += tuple(person for person in form.cc if person[1] not in {address for _, address in (*to, *cc)})
    labels = written.labels
    if people.tree and all(re.fullmatch(r"v\d+", label) for label in labels):
        labels = (people.tree, *labels)
        omissions.append(f"The subject names the tree {people.tree}: see that the patch applies there.")
    heading = f"{notes.subject_tag(chosen, labels)} {wire.header_text(short)}"
    data = wire.as_bytes(author, job.updated_at, to, cc, heading, body, form.headers)
    known = None if author == _NOBODY else f"{author[0] or author[1]} <{author[1]}>"
    return Draft(data, (*notes.warnings(chosen), *omissions, *form.cautions), f"{short}\n\n{commit_message}", known)


async def replies(job: Job, chosen: Submission, blobs: Blobs) -> dict[int, bytes]:
    """A revision's drafts, by the numbers of the comments that they answer."""
    if not (isinstance(revision := job.earlier, Revision) and chosen.patch.response):
        return {}
    before = message.of_patch_file(await blobs.get(revision.original.mail))
    author = await _author("", MailSettings.load(), job.spec.source)
    author = await _author(before.author, MailSettings.load(), job.spec.source) if author == _NOBODY else author
    answers = enumerate(zip(revision.comments, chosen.patch.response.replies, strict=True), 1)
    return {
        number: await sequels.reply(comment, answer, author, chosen.patch.subject, job.updated_at, blobs)
        for number, (comment, answer) in answers
        if answer
    }


async def _written(job: Job, chosen: Submission, blobs: Blobs) -> message.Message:
    if isinstance(job.spec.task, Validate):
        return message.of_patch_file(first_posted(as_text(await blobs.get(chosen.patch.diff))))
    return message.of_model(chosen.patch.subject, chosen.patch.explanation)


def _was_lost(failure: str, job: Job, body: str) -> bool:
    """A revision's writer may leave out the account of the failure that the last version had."""
    heading = failure.partition("\n")[0]
    return isinstance(job.earlier, Revision) and heading in job.earlier.original.explanation and heading not in body


async def _changes(tree: Tree, patch: bytes, past: Past | None, scratch: Path) -> tuple[list[Change], bool]:
    """As the validator applied them, by their paths in the repository, and whether they fit its commit."""
    workspace = Workspace(tree, scratch / "workspace")
    try:
        await apply_mended(workspace, patch)
    except PatchDoesNotApply as refusal:
        raise BadInput(f"the patch does not apply to the job's tree, so no mail can hold it: {refusal}") from None
    prefix = tree.history.prefix if tree.history else ""
    changes = [replace(change, path=prefix + change.path) for change in await workspace.changes()]
    if not changes:
        raise BadInput("the patch changes nothing, so no mail can hold it")
    fitted = [fit for change in changes if past and (fit := await past.on_commit(change))]
    return (fitted, True) if len(fitted) == len(changes) else (changes, False)


async def _fixes(written: message.Message, past: Past | None) -> tuple[list[str], list[str]]:
    """The tags that hold, and why each other is left out."""
    if past is None:
        return [], ["No Fixes tag: the tree has no git history in which to verify one."]
    if not written.citations:
        return [], ["No Fixes tag: the commit that brought the bug in was not identified."]
    checked = [await past.fixes_tag(citation) for citation in written.citations]
    omissions = [f"A Fixes tag was left out: {each.reason}." for each in checked if isinstance(each, Unverified)]
    return list(dict.fromkeys(each for each in checked if isinstance(each, str))), omissions


async def _recipients(tree: Tree, changes: list[Change], scratch: Path) -> Recipients:
    prefix = tree.history.prefix if tree.history else ""
    within_tree = [replace(change, path=change.path.removeprefix(prefix)) for change in changes]
    (scratch / "patch.diff").write_bytes(await render(within_tree, scratch / "recipients"))
    return await recipients.find(tree.path, scratch / "patch.diff")


async def _failure(job: Job, explanation: str, changes: list[Change], blobs: Blobs) -> str:
    if job.spec.target.kind == "project":
        failed = [name for name, standing in job.project_baseline.targets.items() if standing == "failed"]
        if job.chosen and isinstance(evidence := job.chosen.outcome.evidence, ProjectEvidence) and evidence.new_tests:
            failed = list(evidence.targets)
        names = "\n".join(f"  {single_line(name)}" for name in failed[:_TESTS_NAMED])
        return f"These tests fail without the change:\n\n{names}" if names else ""
    blob = job.kernel_baseline.report or job.spec.target.report
    report = next(iter(parse(await blobs.get(blob))), None) if blob else None
    if re.search("call trace:|unreferenced object", explanation, re.IGNORECASE) or not (report or job.title):
        return ""
    if report is None:
        return f"The failure:\n\n  {single_line(job.title or '')}"
    return backtrace.quoted(report, {change.path for change in changes})


def _reporter_tags(reporter: Reporter, own: tuple[str, ...]) -> list[str]:
    named = {"Reported-by": reporter.address, "Closes": reporter.url}
    return [f"{tag}: {single_line(value)}" for tag, value in named.items() if value and value not in "\n".join(own)]


async def _author(of_patch: str, settings: MailSettings, source: Source) -> Person:
    if settings.mail_from and not wire.ADDRESS.fullmatch(parseaddr(settings.mail_from)[1]):
        raise BadInput("the setting KFC_MAIL_FROM is not valid: it should look like `Your Name <you@example.org>`")
    name, address = [
        os.environ.get(f"GIT_AUTHOR_{key.upper()}") or await _git_setting(source, f"user.{key}")
        for key in ("name", "email")
    ]
    people = (parseaddr(of_patch), parseaddr(settings.mail_from), (name, address))
    return next((person for person in people if wire.ADDRESS.fullmatch(person[1]) and person != _NOBODY), _NOBODY)


async def _public_url(source: Source) -> str:
    url = source.origin if remotes.is_url(source.origin) else await _git_setting(source, "remote.origin.url")
    return remotes.without_credentials(url) if _PUBLIC_URL.fullmatch(url) else ""


async def _git_setting(source: Source, name: str) -> str:
    folder = Path(source.origin) if Path(source.origin).is_dir() else Path("/")
    answer = await git(*READ_ONLY, "config", "--get", name, cwd=folder, env=users_environment())
    return single_line(readable(answer.output))


async def _diffstat(diff: bytes, scratch: Path) -> str:
    env = clean_environment(Path(os.devnull))
    answer = await git("apply", "--stat", "--summary", cwd=scratch, env=env, stdin=diff)
    return "".join(f" {line.strip()}\n" for line in readable(answer.checked().output).splitlines())
