"""What a strict build of the sites does not check."""

import re
from pathlib import Path

import pytest
import yaml

from algenta_contract import EXECUTION_GATES, ExecutionReceipt

DOCS = Path(__file__).parents[1] / "docs"
SITES = ["haystack", "pydantic-ai"]


@pytest.mark.parametrize("site", SITES)
def test_the_navigation_and_the_pages_match(site):
    entries = yaml.safe_load((DOCS / "base.yml").read_text())["nav"]

    assert {page for entry in entries for page in entry.values()} == {
        page.name for page in (DOCS / site).glob("*.md")
    }


@pytest.mark.parametrize("site", SITES)
def test_every_example_and_its_output_is_on_a_page(site):
    text = "".join(page.read_text() for folder in (site, "shared") for page in (DOCS / folder).glob("*.md"))
    examples = DOCS / "examples" / site
    files = {
        path.relative_to(examples).as_posix()
        for kind in ("py", "txt", "yaml")
        for path in examples.rglob(f"*.{kind}")
    }

    assert files == set(re.findall(r'--8<-- "(.+\.(?:py|txt|yaml))"', text))


def test_the_lifecycle_page_has_every_gate_and_receipt_field():
    page = (DOCS / "shared" / "lifecycle.md").read_text()

    assert [
        name for name in (*EXECUTION_GATES, *ExecutionReceipt.model_fields) if f"`{name}`" not in page
    ] == []
