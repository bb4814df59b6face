"""What a strict build of the sites does not check."""

import re
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

import haystack_algenta
import pydantic_ai_algenta
from algenta_contract import EXECUTION_GATES
from algenta_contract.config._guardrails import SETTINGS
from algenta_contract.ledger._states import MOVES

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
    files = {
        path.relative_to(folder).as_posix()
        for folder in (DOCS / "examples" / site, DOCS / "examples" / "shared")
        for kind in ("py", "txt", "yaml")
        for path in folder.rglob(f"*.{kind}")
    }

    assert files == set(re.findall(r'--8<-- "(.+\.(?:py|txt|yaml))"', text_of(site)))


@pytest.mark.parametrize("site", SITES)
def test_the_reference_has_every_public_name(site):
    assert missing(SITES[site].__all__, text_of(site, "api") + text_of(site, "advanced")) == []


@pytest.mark.parametrize(
    ("pages", "names"),
    [("lifecycle", [*EXECUTION_GATES, "recommendation", *filter(None, MOVES)]), ("*", SETTINGS)],
)
def test_the_pages_have_every_name_of_their_topic(pages, names):
    text = "".join(page.read_text() for page in (DOCS / "shared").glob(f"{pages}.md"))

    assert missing(names, text.replace("Guardrails(", "`")) == []


def test_the_picture_of_the_states_has_exactly_the_tables_moves():
    """It reads the picture as a person does: an arrow joins the words in the boxes at its two ends."""
    picture = ElementTree.parse(DOCS / "shared" / "images" / "states.svg")
    labels = {(int(text.get("x")), int(text.get("y"))): text.text for text in picture.iterfind(".//{*}text")}
    boxes = [
        [int(box.get(n)) for n in ("x", "y", "width", "height")] for box in picture.iterfind(".//{*}rect")
    ]

    def holds(box, x, y):
        return box[0] <= x <= box[0] + box[2] and box[1] <= y <= box[1] + box[3]

    def states_at(point):
        touched = [box for box in boxes if holds(box, *map(int, point.split(",")))]
        smallest = min(touched, key=lambda box: box[2] * box[3])
        return [None if word == "new" else word for place, word in labels.items() if holds(smallest, *place)]

    arrows = [arrow.get("points").split() for arrow in picture.iterfind(".//{*}polyline")]
    drawn = {move for points in arrows for move in product(states_at(points[0]), states_at(points[-1]))}

    assert drawn == {(before, after) for before, moves in MOVES.items() for after in moves}


def test_the_readmes_links_lead_to_what_reads_whole_in_a_repository():
    links = [ROOT / link for link in re.findall(r"\]\((?!https:)([^)#]+)", (ROOT / "README.md").read_text())]

    assert links
    assert [link for link in links if not link.exists()] == []
    assert [link for link in links if link.suffix == ".md" and "--8<--" in link.read_text()] == []


def test_each_picture_is_where_its_page_says():
    pages = (DOCS / "shared").glob("*.md")
    pictures = {
        DOCS / "shared" / link for p in pages for link in re.findall(r"!\[.*]\((.+)\)", p.read_text())
    }

    assert pictures == set((DOCS / "shared" / "images").iterdir())


@pytest.mark.parametrize("site", SITES)
def test_the_manual_has_none_of_our_private_words(site):
    assert re.findall(r"the contract\b|envelope|\blends?\b|\bfitted|\btwins?\b", text_of(site)) == []
