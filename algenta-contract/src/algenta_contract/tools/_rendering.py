"""A result as a model reads it. Values stay raw JSON, so what is cut is never built."""

from typing import Any

import msgspec
from msgspec import Raw

from ..types import _json
from ..types._profiles import LOG_DECISION, PROFILE_TOOLS, SIMULATE

DEFAULT_MAX_RESULT_CHARS = 25_000

_LONG_TABLE = 20  # rows
_SMALL = 300  # bytes of a field that is kept before any larger one
_EMPTY = (b"null", b"[]", b"{}", b'""')
_ADVICE = "For the rest, filter or aggregate in the engine."

Fields = dict[str, Raw]
_fields = msgspec.json.Decoder(Fields).decode
_items = msgspec.json.Decoder(list[Raw]).decode
_rows = msgspec.json.Decoder(list[Fields]).decode


def render(tool: str, text: str, max_chars: int) -> str:
    """What a model reads of a successful result's text: compact, and within `max_chars`."""
    try:
        return _render_json(tool, text, max_chars)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        if len(text) <= max_chars:
            return text
        note = f"\n[This is partial: the start of {len(text)} characters. {_ADVICE}]"
        return (text[: max(max_chars - len(note), 0)] + note)[:max_chars]


def _render_json(tool: str, text: str, max_chars: int) -> str:
    # Indentation, escapes and repeated column names rarely make a text twenty times as long.
    may_fit = len(text) <= 20 * max_chars
    try:
        fields = _fields(text)
    except msgspec.ValidationError:
        value = msgspec.json.decode(text, type=Raw)
        if may_fit and len(whole := _json.compact(text)) <= max_chars:
            return whole
        return _cut({"result": value}, set(), [], max_chars)
    if tool == "query_data":
        fields = {k: v for k, v in fields.items() if k == "result" or len(v) > 4 or bytes(v) not in _EMPTY}
    if tool == LOG_DECISION and b"record_outcome" in bytes(fields.get("note", b"")):
        del fields["note"]  # It sends the model to a tool that it does not have.
    # The other five profile tools have return schemas with lists of objects.
    tables = {"result"} if tool == "query_data" else set() if tool in PROFILE_TOOLS else set(fields)
    if may_fit:
        whole = _dump({k: (k in tables and _table(v)) or v for k, v in fields.items()})
        if len(whole) <= max_chars:
            return whole
    kept = [key for key in fields if _is_id(key)] if tool in (SIMULATE, LOG_DECISION) else []
    return _cut(fields, tables, kept, max_chars)


def _dump(value: Any) -> str:
    return _json.compact(_json.dump(value))


def _opening(value: Raw) -> bytes:
    return bytes(memoryview(value)[:1])


def _is_id(key: str) -> bool:
    return key == "id" or key.endswith("_id")


def _table(value: Raw) -> dict[str, list[Any]] | None:
    """A long list of objects with the same keys, with its columns named once."""
    if _opening(value) != b"[":
        return None
    try:
        rows = _rows(value)
    except msgspec.ValidationError:
        return None
    if len(rows) < _LONG_TABLE or not (columns := list(rows[0])):
        return None
    try:
        cells = [[row[column] for column in columns] for row in rows]
    except KeyError:
        return None
    return {"columns": columns, "rows": cells} if max(map(len, rows)) == len(columns) else None


def _cut(fields: Fields, tables: set[str], kept: list[str], max_chars: int) -> str:
    """As much as fits, and a `partial` field that says what is missing. The fields in `kept` always stay."""
    key = "partial"
    while key in fields:
        key += "_"
    room = max_chars - 150
    while room > 0:
        cutter = _Cutter(tables)
        shown = cutter.fields(fields, room, "")
        if not cutter.cuts:
            return _dump(shown)
        cuts = "; ".join(cut for _, cut in sorted(cutter.cuts, reverse=True)[:3])
        text = _dump({**shown, **{k: fields[k] for k in kept}, key: f"Cut to fit: {cuts}. {_ADVICE}"})
        if len(text) <= max_chars:
            return text
        room -= len(text) - max_chars
    return _dump({**{k: fields[k] for k in kept}, key: "Cut to fit."})


class _Cutter:
    """Fits values into a number of characters, and notes each cut with its size."""

    def __init__(self, tables: set[str]) -> None:
        self.tables = tables
        self.cuts: list[tuple[int, str]] = []

    def fields(self, fields: Fields, room: int, path: str) -> Fields:
        """Ids first, then the small fields, then an equal share of the rest for each large one."""
        large = sorted((k for k in fields if len(fields[k]) > _SMALL), key=lambda k: len(fields[k]))
        small = (k for k in fields if len(fields[k]) <= _SMALL)
        order = sorted([*small, *large], key=lambda k: not _is_id(k))
        shown: Fields = {}
        room -= 2
        for place, key in enumerate(order):
            if room < 5:
                break
            label, whole = len(_json.dump(key)) + 2, _is_id(key) or len(fields[key]) <= _SMALL
            share = room if whole else min(room, max(room // (len(order) - place), 2 * _SMALL))
            inner = f"{path}.{key}" if path else key
            text = _dump(fields[key]) if whole else self.value(fields[key], share - label, inner)
            if text is not None and label + len(text) <= room:
                shown[key] = Raw(text)
                room -= label + len(text)
        if len(shown) < len(fields):
            self.note(path or "the result", len(shown), len(fields), "fields")
        return {key: shown[key] for key in fields if key in shown}

    def value(self, value: Raw, room: int, path: str) -> str | None:
        """The JSON of as much of a value as fits, or `None`."""
        if room < 8:
            return None
        match _opening(value):
            case b"{":
                return _json.dump(self.fields(_fields(value), room, path))
            case b"[":
                return self.array(_items(value), room, path)
            case b'"':
                return self.text(_json.parse(bytes(value)), room, path)
        return bytes(value).decode()

    def array(self, items: list[Raw], room: int, path: str) -> str:
        """Whole items. Only a first item that is too large is cut itself, unless it is a query's row."""
        if path in self.tables and items and _opening(items[0]) == b"{":
            most = max(room // (2 * len(_fields(items[0])) + 2) + 1, _LONG_TABLE)
            if table := _table(Raw(msgspec.json.encode(items[:most]))):
                rows = _leading(table["rows"], room - len(_dump({**table, "rows": []})))
                if rows:
                    self.note(path, len(rows), len(items), "rows")
                    return _dump({**table, "rows": rows})
        rows = _leading(items, room - 2)
        if items and not rows and path.rpartition(".")[2] != "result":
            first = self.value(items[0], room - 2, f"{path}[0]")
            rows = [Raw(first)] if first else []
        self.note(path, len(rows), len(items), "rows")
        return _dump(rows)

    def text(self, text: str, room: int, path: str) -> str:
        if len(text) <= room and len(whole := _json.dump(text)) <= room:
            return whole
        length = min(room - 3, len(text))
        while (excess := len(cut := _json.dump(text[:length] + "…")) - room) > 0:
            length -= -(-excess // 6)  # An escape takes at most six characters.
        self.note(path, length, len(text), "characters")
        return cut

    def note(self, path: str, shown: int, total: int, unit: str) -> None:
        if shown < total:
            self.cuts.append((total - shown, f"{path[-40:]} has {shown} of {total} {unit}"))


def _leading(items: list[Any], room: int) -> list[Any]:
    """The first items that fit, with their commas. They are measured many at a time."""
    taken, step = 0, 1
    while step and (more := items[taken : taken + step]):
        if (size := len(_dump(more)) - 1) <= room + 1:
            taken, room, step = taken + len(more), room - size, step * 2
        else:
            step = len(more) // 4 or int(len(more) > 1)
    return items[:taken]
