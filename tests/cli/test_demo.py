import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import lab
from tests.support.kfcctl import Kfcctl

ROOT = Path(__file__).parents[2]


def install_wheel(folder):
    """Into an environment that sees our dependencies, but not the checkout: `.pth` files count only in its own site."""
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
    (site,) = folder.glob("env/lib/python*/site-packages")
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(site)
    (site / "dependencies.pth").write_text(str(Path(pytest.__file__).parents[1]))
    python = folder / "env/bin/python"
    where = subprocess.check_output([python, "-c", "import kfcctl; print(kfcctl.__file__)"], text=True)
    assert where.startswith(str(site))
    program = folder / "kfcctl"
    program.write_text(f'#!/bin/sh\nexec "{python}" -m kfcctl "$@"\n')
    program.chmod(0o755)
    return program


@pytest.mark.kernel
@pytest.mark.timeout(lab.KERNEL_TIMEOUT)
def test_the_demo_runs_from_a_wheel_and_says_what_is_replayed(tmp_path):
    kfcctl = Kfcctl(tmp_path / "home", install_wheel(tmp_path), KFC_CACHE=lab.CACHE)
    shown = kfcctl.ok("demo", "--quick").out
    assert "+++ b/fs/eventfd.c" in shown
    assert "Only the model's replies are replayed" in shown
    result = kfcctl.ok("show", "last", "--json").json
    assert (result["verdict"], result["flags"], result["driver"]) == ("fixed", [], "replay")
    assert "Not shown   anything beyond the reproducer" in shown
    assert not [event for event in kfcctl.events("last", "ToolResult") if event["error"]]
    assert (result["title"], result["p_value"] < 0.05) == (lab.TITLE, True)
    mail = kfcctl.ok("export", "last", "--format", "mail", "--output", "-").out
    assert "linux-fsdevel@vger.kernel.org" in mail.partition("\n\n")[0]
    assert "   eventfd_release" in mail.partition("\n---\n")[0]
