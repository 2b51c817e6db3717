"""The manual's links lead somewhere, and its examples run."""

import re
import sys
from pathlib import Path

import pytest

from farhand.client.cli.registry import NAMES
from farhand.daemon.settings import Config

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def links(page):
    found = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"(?<!\[)`[^`\n]*`(?!\])", "", prose(page)))
    for link in found:
        if "://" not in link:
            name, _, anchor = link.partition("#")
            yield (page.parent / name).resolve() if name else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def examples(name, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / name).read_text(), re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {target for target, _ in links(readme)} == {readme}


def test_the_references_name_every_command_and_setting():
    for page, names in {"cli.md": NAMES, "settings.md": Config.__struct_fields__}.items():
        text = (ROOT / "docs" / page).read_text()
        assert [name for name in names if not re.search(rf"`\[?{name}[`.]", text)] == []


def test_the_tutorial_runs(sandbox):
    host = sandbox.add_host("web1")
    script = "".join(examples("tutorial.md", "sh"))
    shown = sandbox.execute("sh", "-ec", script, check=True).stdout.decode()
    assert examples("tutorial.md", "diff")[0] in shown
    assert "refused\ncount\nweb1 is disconnected\n1\n2\n3\n" in shown
    assert not (host.home / "farhand-demo").exists()


def test_the_library_examples_run(sandbox):
    sandbox.add_host("web1")
    blocking, asynchronous = (
        sandbox.execute(sys.executable, "-c", code, check=True).stdout.decode()
        for code in examples("library.md", "python")
    )
    assert "+debug = false" in blocking
    assert "not_found" in blocking
    assert [line.split()[0] for line in asynchronous.splitlines() if line] == ["web1", "local"]


def test_the_config_example_loads(sandbox):
    (sandbox.config_dir / "config.toml").write_text(*examples("settings.md", "toml"))
    assert sandbox.connect().call("status")["defaults"]["cwd"] == "/srv/app"
