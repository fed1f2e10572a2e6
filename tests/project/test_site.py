import re
import subprocess
import sys
from pathlib import Path

import pytest

from manual.surface import namespaces

pytestmark = pytest.mark.packaging

ROOT = Path(__file__).parents[2]


def test_the_site_builds_with_no_broken_link_and_has_every_page_and_name(tmp_path):
    # mkdocs.yml makes an error of any link or anchor that leads nowhere.
    command = sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    menu = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f'"docs/{page.stem}.html"' not in menu] == []
    reference = "".join(page.read_text(encoding="utf-8") for page in tmp_path.glob("reference/*.html"))
    public = {f"{prefix}.{name}" for prefix, module in namespaces().items() for name in module.__all__}
    assert public - set(re.findall(r'<h2 id="(.*?)"', reference)) == set()
