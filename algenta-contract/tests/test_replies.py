import json
import random

import pytest

from algenta_contract import AlgentaError, ExecutionReceipt
from algenta_contract.adapter import Request, read_outcome
from algenta_contract.engine._parser import ReplyParser
from algenta_contract.types._calls import write_outcome
from algenta_contract.types._json import compact
from algenta_contract.types._secrets import Redactor
from algenta_stub.scripted import text_result

RECEIPT = {"decision_id": "d", "webhook_url": "https://x.example", "execution_status": "delivered"}


def read(envelope, tool="execute_decision"):
    parser, request = ReplyParser("http://engine", Redactor(())), Request(tool, {"decision_id": "d"})
    writing = tool in ("execute_decision", "log_decision", "simulate")
    try:
        return parser.parse(request, envelope, writing=writing)
    except AlgentaError as error:
        return parser.parse_error(request, error, writing=writing)


def denials(gate, message="Too low. Pass override_safety=true to go on."):
    body = {
        "code": f"execution_blocked_{gate}",
        "gate": gate,
        "message": message,
        "override_hint": "Ask an admin.",
    }
    for rest in ({"error": body}, {"detail": {"error": body}}, {"detail": body}, body):
        yield rest
        for code in (body["code"], "api_error"):
            yield {
                "error": {"code": code, "message": f"API error 409: {json.dumps(rest)}", "status_code": 409}
            }


def envelopes(payload):
    yield text_result(payload, True)
    yield text_result(payload, False)
    yield {"content": [], "structuredContent": payload}
    yield {"content": [], "structuredContent": {"result": payload}}


@pytest.mark.parametrize("gate", ["confidence", "business_hours", "workforce"])
def test_every_form_of_denial_is_read(gate):
    for envelope in (envelope for payload in denials(gate) for envelope in envelopes(payload)):
        blocked = read(envelope).execution
        assert (blocked.gate, blocked.code, blocked.message) == (
            gate,
            f"execution_blocked_{gate}",
            "Too low.",
        )
        assert blocked.override_hint.startswith("Ask an admin.")
        assert "override" not in f"{blocked} {blocked!r}"


def test_a_denial_whose_quoted_body_is_cut_still_names_its_gate():
    error = {
        "code": "execution_blocked_risk_floor",
        "message": 'API error 409: {"error": {"co',
        "status_code": 409,
    }

    assert read(text_result({"error": error})).execution.gate == "risk_floor"


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ("0.4 is below 0.7; set override_safety=true.", "0.4 is below 0.7"),
        ("Already sent (use Force to resend)", "Already sent"),
        ("Already sent \u2014 pass `force`.", "Already sent"),
        ("Risk -9 is too low, unless overrideSafety is set", "Risk -9 is too low"),
        ("Already sent\nforce=true resends it", "Already sent"),
        ("Pass force=true.", "The g gate denied this decision."),
        ("We enforce a workforce limit.", "We enforce a workforce limit."),
    ],
)
def test_the_reason_stays_and_the_flag_goes(message, reason):
    assert json.loads(read(text_result(next(denials("g", message)))).text)["message"] == reason


def test_only_execute_decision_has_outcomes():
    denial = read(text_result(next(denials("confidence"))), "fire_trigger")
    data = read(text_result(RECEIPT), "get_decision")

    assert (denial.status, data.status) == ("error", "ok")
    assert "override_safety" not in denial.text


def test_an_echoed_argument_is_no_denial():
    echo = {
        "detail": [{"msg": "bad", "input": {"gate": "confidence", "code": "execution_blocked_confidence"}}]
    }
    error = {"code": "api_error", "message": f"API error 422: {json.dumps(echo)}", "status_code": 422}
    result = read(text_result({"error": error}, True))

    assert (result.status, result.recoverable_by) == ("error", "model")


def test_a_record_with_an_error_column_is_data():
    assert (
        read(text_result({"job_id": "j", "status": "failed", "error": "Out of memory"}), "poll_job").status
        == "ok"
    )


@pytest.mark.parametrize(
    "odd",
    [
        {"new_field": [1]},
        {"response_code": "n/a"},
        {"payload_summary": "text", "manifest_version": 3},
        {"error": "Slow webhook", "gate": "confidence"},
        {"payload_summary": {"cut": "\ud83d"}},
        {"is_delivered": False, "model_dump": 1},
    ],
    ids=ascii,
)
def test_an_odd_receipt_is_still_a_delivery(odd):
    for is_error in (False, True):
        receipt = read(text_result(RECEIPT | odd, is_error)).execution
        assert receipt.is_delivered()
        assert read_outcome(write_outcome(receipt)) == receipt


def test_an_odd_value_is_kept_and_a_missing_id_filled_in():
    receipt = read(text_result({"execution_status": "delivered", "response_code": "n/a"})).execution

    assert (receipt.decision_id, receipt.response_code, receipt.raw_response_code) == ("d", None, "n/a")


WORDS = [
    "error",
    "detail",
    "code",
    "gate",
    "message",
    "status_code",
    "execution_status",
    "delivered",
    "result",
]
WORDS += [
    "execution_blocked_x",
    "API error 409: {",
    "decision_id",
    "response_code",
    "details",
    'é "\\u00e9\n😀',
    "",
]


def anything(rng, depth=0):
    kind = rng.randrange(6 if depth < 4 else 3)
    if kind < 3:
        return rng.choice([*WORDS, None, True, 0, 409, 503, -1.5e-9, 10**30])
    if kind == 3:
        return [anything(rng, depth + 1) for _ in range(rng.randrange(3))]
    return {rng.choice(WORDS): anything(rng, depth + 1) for _ in range(rng.randrange(4))}


def test_any_reply_gives_a_result_and_no_delivery_is_hidden():
    rng = random.Random(1)
    for _ in range(3000):
        payload, flagged = anything(rng), rng.random() < 0.5
        result = read(text_result(payload, flagged))
        assert result.status != "ok", payload
        assert read(text_result(payload, flagged), "query_data").status in ("ok", "error")
        if result.status == "blocked":
            assert read_outcome(result.text).gate == result.execution.gate
        if isinstance(payload, dict):
            delivered = read(text_result(payload | {"execution_status": "delivered"}, flagged)).execution
            assert isinstance(delivered, ExecutionReceipt), payload


def test_a_reply_reads_the_same_whether_or_not_it_is_skimmed(monkeypatch):
    rng = random.Random(3)
    odd = [
        '{"\\u0065rror": "x"}',
        '{"error": null, "error": "x"}',
        '{"a": NaN}',
        '{"a": "\\ud83d"}',
        "{",
        "text",
    ]
    deep = ['{"a":' * depth + "1" + "}" * depth for depth in (198, 100_000)]
    for payload in [*odd, *deep, *(anything(rng) for _ in range(2000))]:
        envelope = text_result(payload, rng.random() < 0.2)
        tool = rng.choice(["query_data", "log_decision", "execute_decision"])
        for name in {tool, "query_data"}:
            skimmed = read(envelope, name)
            with monkeypatch.context() as patch:
                patch.setattr("algenta_contract.engine._parser.is_plain_data", lambda text: False)
                assert read(envelope, name) == skimmed, payload


def test_a_result_that_is_too_deep_to_parse_stays_text():
    text = '{"a":' * 300 + "1" + "}" * 300

    assert read(text_result(text), "query_data").value == text


def test_a_gateways_notice_beside_a_receipt_or_denial_does_not_hide_it():
    notice = {"type": "text", "text": "Served by gateway 7."}
    for payload, word in ((RECEIPT, "delivered"), (next(denials("confidence")), "blocked")):
        [block] = text_result(payload)["content"]
        assert [read({"content": blocks}).status for blocks in ([block, notice], [notice, block])] == [
            word
        ] * 2


def test_a_notice_is_the_first_field_of_a_result_and_hides_no_error():
    notice = {"type": "text", "text": "Only the first page."}
    [block] = text_result({"result": [1]})["content"]
    for structured in (None, {"result": {"result": [1]}}):
        seen = read({"content": [block, notice], "structuredContent": structured}, "query_data")
        assert list(seen.value.items()) == [("server_notice", notice["text"]), ("result", [1])]
    for text in ("[1]", "{cut", "words"):
        seen = read({"content": [{"type": "text", "text": text}, notice]}, "query_data")
        assert seen.text == f"{text}\n{notice['text']}"
    [error] = text_result({"error": "At least 2 actions required"})["content"]
    assert read({"content": [error, notice]}, "recommend").status == "error"


def test_compact_text_loses_nothing():
    rng = random.Random(2)
    for _ in range(1000):
        value = anything(rng)
        assert compact(json.dumps(value, indent=2)) == json.dumps(
            value, separators=(",", ":"), ensure_ascii=False
        )


def test_compact_text_spells_numbers_as_they_came():
    numbers = "1.10,1e400,0.12345678901234567890123,123456789012345678901234567890"

    assert compact(f"[ {numbers} ]") == f"[{numbers}]"
