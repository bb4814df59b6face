import random
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from algenta_stub import StubServer
from algenta_stub._cli import main
from algenta_stub._port import reserved_port

HOOK = {"webhook_url": "https://hooks.example/x"}


def expert(formula, runs=20_000):
    variable = {"name": "x", "distribution": "triangular", "params": {"low": 0, "mode": 3, "high": 9}}
    return {
        "mode": "expert",
        "runs": runs,
        "simulation": {"variables": [variable], "objective_function": formula},
    }


def test_auto_mode_subtracts_costs(rest):
    variables = {"revenue": {"low": 0, "high": 100}, "Fixed cost": {"low": 25, "high": 25}}
    run = rest.post("/simulate", json={"scenario": {"variables": variables}}).json()

    spread = {"variance": 100**2 / 12, "std_deviation": 100 / 12**0.5}
    middle = {"expected_value": 25, "median": 25, "probability_of_loss": 0.25}
    assert run["metrics"] == pytest.approx(middle | spread, rel=0.06)
    assert run["percentiles"] == pytest.approx(
        {"p5": -20, "p25": 0, "p50": 25, "p75": 50, "p95": 70}, abs=1.5
    )


def test_expert_mode_works_out_the_formula(rest):
    run = rest.post("/simulate", json=expert("-(2 * x) + 10")).json()

    assert run["metrics"]["expected_value"] == pytest.approx(2, abs=0.1)


def test_the_seed_decides_the_numbers():
    def mean(seed):
        return StubServer(seed=seed).engine.handle("simulate", expert("x", 100), None)["metrics"]

    assert mean(1) == mean(1) != mean(2)


def test_any_formula_is_worked_out_or_refused(rest):
    rng = random.Random(5)
    pieces = ["x", "y", "2", "9e307", "+", "-", "*", "/", "**", "(", ")", "0", "open", ".", "'a'"]
    formulas = ["".join(rng.choices(pieces, k=rng.randint(1, 5))) for _ in range(300)] + ["9e307", "9**9**9"]

    assert {rest.post("/simulate", json=expert(formula, 100)).status_code for formula in formulas} == {
        200,
        422,
    }


def test_the_gates_follow_the_policy_in_order_and_each_flag_lifts_its_own(rest, algenta_stub):
    decision = rest.post(
        "/decisions", json={"chosen_action": "x", "confidence": 0.5, "risk_p5": -20_000}
    ).json()

    def gate(**flags):
        return (
            rest.post(f"/decisions/{decision['id']}/execute", json=HOOK | flags)
            .json()
            .get("error", {})
            .get("gate")
        )

    assert gate(force=True) == "confidence"
    rest.patch("/execution/policy", json={"min_confidence": 0.5})
    assert gate() == "risk_floor"
    assert gate(override_safety=True) is None
    assert gate(override_safety=True) == "idempotency"
    algenta_stub.engine.policy.risk_floor = 20_000
    assert gate(force=True) is None
    assert [delivery.decision_id for delivery in algenta_stub.engine.deliveries] == [decision["id"]] * 2


def test_a_delivery_is_recorded_and_not_made(rest, algenta_stub):
    decision = rest.post("/decisions", json={"chosen_action": "x"}).json()
    rest.post(f"/decisions/{decision['id']}/execute", json={"webhook_url": f"{algenta_stub.origin}/hook"})

    assert len(algenta_stub.engine.deliveries) == 1
    assert [request.tool for request in algenta_stub.requests] == ["log_decision", "execute_decision"]


def test_the_command_serves_the_users_data_keys_and_policy_on_loopback_until_ctrl_c(tmp_path):
    (tmp_path / "a=b.csv").write_text("shop,sold\na,1\na,5\n")
    command = [Path(sys.executable).with_name("algenta-stub"), "--port", "0"]
    command += ["--dataset", f"shops={tmp_path}/a=b.csv", "--api-key", "one", "--api-key", "two"]
    command += ["--min-confidence", "0.9", "--risk-floor", "50", "--allow-reexecution"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            url = process.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            with httpx2.Client(base_url=url.replace("/mcp", "/v1"), headers={"x-api-key": "two"}) as rest:
                assert rest.post("/query", json={"dataset_id": "shops"}).json()["result"] == [{"value": 6}]
                policy = {"min_confidence": 0.9, "risk_floor": 50, "allow_reexecution": True}
                assert rest.get("/execution/policy").json().items() > policy.items()
                assert rest.get("/data", headers={"x-api-key": "three"}).status_code == 401
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0


def test_the_command_names_a_port_that_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [Path(sys.executable).with_name("algenta-stub"), "--port", str(taken.getsockname()[1])]
        done = subprocess.run(command, capture_output=True, text=True)

    assert (done.returncode, done.stderr.startswith("Cannot listen")) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--dataset orders.csv", "is not NAME=FILE"),
        ("--dataset a=missing.csv", "There is no file 'missing.csv'"),
        ("--dataset a=x.csv --dataset a=y.csv", "the same name"),
        ("--dataset a/b=x.csv", "cannot be a data set's id"),
        ("--min-confidence 70", "from 0 to 1"),
        ("--min-confidence nan", "from 0 to 1"),
        ("--risk-floor -500", "the largest loss allowed"),
        ("--api-key=", "must not be empty"),
    ],
)
def test_the_command_names_a_bad_option(arguments, cause, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["algenta-stub", "--port", "0", *arguments.split()])
    with pytest.raises(SystemExit, match="2"):
        main()

    assert cause in capsys.readouterr().err


def test_duckdb_is_not_imported_until_a_query():
    code = """if True:
        import sys, algenta_stub
        with algenta_stub.StubServer() as stub:
            for tool in ("list_data", "get_data_schema", "query_data"):
                stub.engine.handle(tool, {"dataset_id": "sales"}, None)
                print("duckdb" in sys.modules)
    """

    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [
        "False",
        "False",
        "True",
    ]


def test_a_stopped_stub_refuses_connections_and_its_port_goes_to_nobody_else(algenta_stub):
    def any_free_port():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return listener.getsockname()[1]

    port = algenta_stub.port
    algenta_stub.stop()

    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    # Linux picks among about 7,000 ports, so one that was not held would come up.
    assert port not in {any_free_port() for _ in range(30_000)}
    assert algenta_stub.start().port == port


def test_a_new_stub_gets_no_address_that_a_client_may_remember():
    ports = set()
    for _ in range(500):  # Left to chance, about 17 would repeat.
        with reserved_port() as port:
            ports.add(port)

    assert len(ports) == 500
