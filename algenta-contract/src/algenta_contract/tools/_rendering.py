"""A result as a model reads it: compact, with long tables' columns named once, and cut to fit.

Values stay raw JSON throughout. So numbers keep their spelling, and what is cut is never built.
"""

import re
from bisect import bisect_right
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from operator import itemgetter

import msgspec
from msgspec import Raw

from ..types import _json
from ..types._profiles import LOG_DECISION, PROFILE_TOOLS, QUERY_DATA

_LONG_TABLE = 20  # rows
_SMALL = 300  # characters of a field that is kept whole before any larger one is
_NOTE_CHARS = 330  # kept free for `partial`
_SHRINKAGE = 20  # Indentation and escapes rarely make a text more than this many times as long.
_EMPTY = (b"null", b"[]", b"{}", b'""')
_ADVICE = "For the rest, filter or aggregate in the engine."

Fields = dict[str, Raw]
_parse_fields = msgspec.json.Decoder(Fields).decode
_parse_items = msgspec.json.Decoder(list[Raw]).decode
_encode_lines = msgspec.json.Encoder().encode_lines


def render(tool: str, text: str, max_chars: int) -> str:
    """What a model reads of a successful result's text: compact, and within `max_chars`."""
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return _render_json(tool, text, max_chars)
    note = f"\n[This is partial: the start of {len(text)} characters. {_ADVICE}]"
    return text if len(text) <= max_chars else text[: max_chars - len(note)] + note


def _render_json(tool: str, text: str, max_chars: int) -> str:
    cutter = _Cutter()
    try:
        fields = _parse_fields(text)
    except msgspec.ValidationError:  # It is no object, so it needs one to hold `partial`.
        if len(text) <= _SHRINKAGE * max_chars and len(whole := _json.compact(text)) <= max_chars:
            return whole
        fields = {"result": msgspec.json.decode(text, type=Raw)}
    if tool == QUERY_DATA:
        fields = {k: v for k, v in fields.items() if k == "result" or len(v) > 4 or bytes(v) not in _EMPTY}
    if tool == LOG_DECISION and b"record_outcome" in bytes(fields.get("note", b"")):
        del fields["note"]  # It sends the model to a tool that it does not have.
    for key, value in fields.items():
        # The other profile tools have return schemas with lists of objects.
        may_be_table = key == "result" if tool == QUERY_DATA else tool not in PROFILE_TOOLS
        if may_be_table and _first_byte(value) == b"[":
            fields[key] = cutter.tabulate(value, max_chars, key) or value
    may_fit = not cutter.cuts and sum(map(len, fields.values())) <= _SHRINKAGE * max_chars
    if may_fit and len(whole := _dump(fields)) <= max_chars:
        return whole
    shown = cutter.fit_fields(fields, max_chars - _NOTE_CHARS, "")
    note = {"partial_" if "partial" in shown else "partial": cutter.describe()} if cutter.cuts else {}
    return _json.dump({**shown, **note})


class _Cutter:
    """Fits values into a number of characters, and keeps count of what it leaves out."""

    def __init__(self) -> None:
        self.cuts: dict[str, tuple[int, int, str]] = {}
        """For each path that was cut: how much there was, how much is left, and in what unit."""

    def tabulate(self, value: Raw, room: int, path: str) -> Raw | None:
        """A long list of objects with the same keys, as a table of as many rows as could fit."""
        items = _parse_items(value)
        # A row has other keys, or a key has a character that a struct's field cannot.
        with suppress(msgspec.ValidationError, ValueError):
            if len(items) >= _LONG_TABLE and (columns := tuple(_parse_fields(items[0]))):
                most = _LONG_TABLE + room // (2 * len(columns) + 2)  # A cell takes at least two characters.
                head = value if len(items) <= most else msgspec.json.encode(items[:most])
                rows = list(map(msgspec.structs.astuple, _row_decoder(columns).decode(head)))
                self._count(path, len(items), len(rows), "rows")
                return Raw(msgspec.json.encode({"columns": columns, "rows": rows}))
        return None

    def fit_fields(self, fields: Fields, room: int, path: str) -> Fields:
        """Ids first, then from the smallest field up, each with an equal share of the room that is left."""
        shown: Fields = {}
        for place, key in enumerate(sorted(fields, key=lambda k: (not _is_id(k), len(fields[k])))):
            share = max(room // (len(fields) - place), min(room, _SMALL)) - len(_json.dump(key)) - 4
            value = self._fit(fields[key], share, f"{path}.{key}" if path else key)
            if (size := len(_json.dump({key: value})) - 1) < room:
                shown[key], room = value, room - size
            elif not _is_id(key):
                break
        self._count(path or "the result", len(fields), len(shown), "fields")
        return {key: shown[key] for key in fields if key in shown}

    def describe(self) -> str:
        """The text of `partial`, which names the three cuts of the largest values."""
        largest = sorted(self.cuts.items(), key=itemgetter(1), reverse=True)[:3]
        cuts = "; ".join(f"{path} has {shown} of {total} {unit}" for path, (total, shown, unit) in largest)
        return f"Cut to fit: {cuts}. {_ADVICE}"

    def _fit(self, value: Raw, room: int, path: str) -> Raw:
        """As much of a value as fits. An id or a small value stays whole, for the caller to keep or drop."""
        match _first_byte(value) if len(value) > max(room, _SMALL) else None:
            case b"{":
                return Raw(_json.dump(self.fit_fields(_parse_fields(value), room, path)))
            case b"[":
                items = _parse_items(value)
                kept = _take_items(items, room - 2)
                if items and not kept and not path.endswith(("result", "rows")):  # A row is never cut.
                    kept = [self._fit(items[0], room - 2, f"{path}[0]")]
                self._count(path.removesuffix(".rows"), len(items), len(kept), "rows")
                return Raw(_json.dump(kept))
            case b'"' if not _is_id(path):
                text = _json.parse(bytes(value))
                start = text[: max(room - 3, 0)]
                while start and (excess := len(_json.dump(start)) + 1 - room) > 0:
                    start = start[: -1 - excess // 6]  # An escape takes at most six characters.
                self._count(path, len(text), len(start), "characters")
                return Raw(_json.dump(text if start == text else f"{start}…"))
        return Raw(_dump(value))

    def _count(self, path: str, total: int, shown: int, unit: str) -> None:
        if shown < total:
            name = re.sub(r'["\\\x00-\x1f]', "?", path[-40:])  # Escapes would outgrow the note's room.
            self.cuts[name] = max(total, self.cuts.get(name, (0,))[0]), shown, unit


@lru_cache(maxsize=64)
def _row_decoder(columns: tuple[str, ...]) -> msgspec.json.Decoder[list[msgspec.Struct]]:
    """Reads objects with exactly these keys. As structs they take half the time of dicts."""
    names = {f"cell{number}": column for number, column in enumerate(columns)}
    cells = [(name, Raw) for name in names]
    row = msgspec.defstruct("Row", cells, rename=names, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(list[row])  # type: ignore[valid-type]


def _take_items(items: list[Raw], room: int) -> list[Raw]:
    """The first items that fit, compacted. Each step works on all of them at once, which is what is quick."""
    sizes = list(accumulate(map(len, items[: max(room, 0) // 2])))
    head = items[: bisect_right(sizes, _SHRINKAGE * room)]
    text = _json.dump(head)
    if (compacted := _json.compact(text)) != text:  # A table's rows are usually compact already.
        head = _parse_items(compacted)
    return head[: _encode_lines(head).decode().count("\n", 0, max(room, 0))]


def _dump(value: object) -> str:
    return _json.compact(_json.dump(value))


def _first_byte(value: Raw) -> bytes:
    return bytes(memoryview(value)[:1])


def _is_id(path: str) -> bool:
    return f".{path}".endswith((".id", "_id"))
