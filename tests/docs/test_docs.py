import re

from airflow_blocked.core.links import Links
from harness import docs

PAGES = [*docs.DOCS.parent.glob("*.md"), *docs.DOCS.glob("*.md")]


def test_generated_parts_are_current():
    stale = [path.name for path, text in docs.current().items() if path.read_text() != text]
    assert stale == [], "Run `python -m harness.docs`."


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            headings = re.findall(r"^#+ (.+)", path.read_text(), re.MULTILINE) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            if not path.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {target}#{anchor}")
    assert broken == []


def test_the_sample_message_links_as_a_real_one_does():
    link = Links("https://airflow.example.com").cause("c12")
    assert f"\n{link}\n" in (docs.DOCS / "on-call.md").read_text()
