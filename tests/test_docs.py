"""What a strict build of the sites does not check."""

import dataclasses
import re
from pathlib import Path

import pytest
import yaml

import haystack_algenta
import pydantic_ai_algenta
from algenta_contract import EXECUTION_GATES, ExecutionReceipt, Guardrails
from algenta_contract.ledger import OUTCOMES

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
SITES = {"haystack": haystack_algenta, "pydantic-ai": pydantic_ai_algenta}


def text_of(site, pages="*"):
    return "".join(p.read_text() for folder in (site, "shared") for p in (DOCS / folder).glob(f"{pages}.md"))


def missing(names, text):
    return [name for name in names if not re.search(rf"[`.]{name}\b", text)]


@pytest.mark.parametrize("site", SITES)
def test_the_navigation_and_the_pages_match(site):
    sections = yaml.safe_load((DOCS / f"{site}.yml").read_text())["nav"]
    entries = [entry for section in sections for entries in section.values() for entry in entries]
    listed = {page for entry in entries for page in entry.values()}

    assert listed == {page.name for page in (DOCS / site).glob("*.md")}
    assert listed >= {page.name for page in (DOCS / "shared").glob("*.md")}


@pytest.mark.parametrize("site", SITES)
def test_every_example_and_its_output_is_on_a_page(site):
    examples = DOCS / "examples" / site
    paths = [path for kind in ("py", "txt", "yaml") for path in examples.rglob(f"*.{kind}")]
    files = {path.relative_to(examples).as_posix() for path in paths}

    assert files == set(re.findall(r'--8<-- "(.+\.(?:py|txt|yaml))"', text_of(site)))


@pytest.mark.parametrize("site", SITES)
def test_the_reference_has_every_public_name(site):
    assert missing(SITES[site].__all__, text_of(site, "api")) == []


@pytest.mark.parametrize(
    ("pages", "names"),
    [
        (["lifecycle"], [*EXECUTION_GATES, *ExecutionReceipt.model_fields]),
        (["ledger"], OUTCOMES),
        (["guardrails", "profiles", "approval"], [field.name for field in dataclasses.fields(Guardrails)]),
    ],
)
def test_a_page_has_every_name_of_its_topic(pages, names):
    text = "".join((DOCS / "shared" / f"{page}.md").read_text() for page in pages)

    assert missing(names, text.replace("Guardrails(", "`")) == []


def test_the_readmes_links_lead_to_files():
    links = re.findall(r"\]\((?!https:)([^)#]+)", (ROOT / "README.md").read_text())

    assert links
    assert [link for link in links if not (ROOT / link).is_file()] == []
