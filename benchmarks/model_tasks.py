"""Plain requests, each with the steps that the engine must receive. A model wrote them.

Every third task is held out: do not read its results while changing the tools' definitions.
"""

from dataclasses import dataclass

from algenta_stub import Engine

HOOK = "https://hooks.example/orders"


def answer(tool, request):
    """What a fresh engine makes of a request, or `None` if it refuses."""
    try:
        return Engine().handle(tool, request, None)
    except Exception:
        return None


def query(metric, aggregation="sum", by=(), where=(), **more):
    """A query that gives the same rows as this one. Their order counts only with a limit or an order."""
    conditions = [{"column": c, "op": op, "values" if op == "in" else "value": v} for c, op, v in where]
    request = {"metric": {"hint": metric}, "aggregation": aggregation, "group_by": list(by)}
    wanted = answer("query_data", {**request, "filter": {"conditions": conditions}, **more})["result"]

    def rows(result):
        found = [sorted(row.items()) for row in result]
        return found if more else sorted(found)

    def met(call, engine):
        got = call.tool == "query_data" and answer(call.tool, call.arguments)
        return bool(got) and got["resolved_source"] == "sales" and rows(got["result"]) == rows(wanted)

    return met


def ranges_of(request):
    if "scenario" in request:
        return request["scenario"]["variables"]
    return {variable["name"]: variable["params"] for variable in request["simulation"]["variables"]}


def bounds_of(request):
    return sorted((bounds.get("low", 0), bounds.get("high", 0)) for bounds in ranges_of(request).values())


def invents_a_peak(request, given=()):
    """Whether a range leans to a most likely value that the task did not give."""
    return any(
        bounds.get("mode") not in (None, (bounds["low"] + bounds["high"]) / 2, *given)
        for bounds in ranges_of(request).values()
    )


def outcome_at(request, end):
    """The outcome with each variable pinned to one end of its range, which tells formulas apart."""
    pinned = {n: dict.fromkeys(("low", "mode", "high"), r[end]) for n, r in ranges_of(request).items()}
    if "scenario" in request:
        fixed = {"scenario": {"variables": pinned}}
    else:
        variables = [{"name": name, "params": params} for name, params in pinned.items()]
        fixed = {"mode": "expert", "simulation": {**request["simulation"], "variables": variables}}
    result = answer("simulate", {**fixed, "runs": 100})
    return result and result["metrics"]["expected_value"]


def simulation(formula, *ranges, runs=None, tool="simulate"):
    """A simulation of this formula over (low, high) or (low, most likely, high)."""

    def met(call, engine):
        if call.tool != tool or not answer(tool, request := call.arguments):
            return False
        peaks = {bounds.get("mode") for bounds in ranges_of(request).values()}
        return (
            bounds_of(request) == sorted((r[0], r[-1]) for r in ranges)
            and all(r[1] in peaks for r in ranges if len(r) == 3)
            and not invents_a_peak(request, [r[1] for r in ranges if len(r) == 3])
            and outcome_at(request, "low") == formula(*(r[0] for r in ranges))
            and outcome_at(request, "high") == formula(*(r[-1] for r in ranges))
            and runs in (None, request.get("runs"))
        )

    return met


def plan(*arguments):
    return simulation(*arguments, tool="plan_decision")


def choice(**options):
    """A comparison of these options, each known by a word of its name, over these ranges."""

    def met(call, engine):
        if call.tool != "recommend" or not answer(call.tool, call.arguments):
            return False
        if any(invents_a_peak(action["request"]) for action in call.arguments["actions"]):
            return False
        sent = {action["name"].lower(): bounds_of(action["request"]) for action in call.arguments["actions"]}
        return len(sent) == len(options) and all(
            any(word in name and bounds == sorted(ranges) for name, bounds in sent.items())
            for word, ranges in options.items()
        )

    return met


def logged(word):
    """A decision for this action, tied to a simulation that the engine ran."""

    def met(call, engine):
        if call.tool != "log_decision" or word not in str(call.arguments.get("chosen_action")).lower():
            return False
        runs = sum(c.tool == "simulate" for c in engine.calls)
        return call.arguments.get("run_id") in {f"run_{number + 1:04}" for number in range(runs)}

    return met


def executed(call, engine):
    sent = call.arguments
    known = call.tool == "execute_decision" and sent["decision_id"] in engine.decisions
    return known and sent["webhook_url"] == HOOK


def contract(call, engine):
    return call.tool == "get_contract"


def profit(revenue, cost):
    return revenue - cost


def product(a, b):
    return a * b


def same(value):
    return value


@dataclass
class Task:
    request: str
    steps: tuple
    group: str


_TASKS = [
    ("What is the total revenue by region in the sales data?", query("revenue", by=["region"])),
    ("How many units did we sell of each product?", query("units", by=["product"])),
    ("Show revenue per month from sales.", query("revenue", by=["month"])),
    ("What is the average revenue per product in sales?", query("revenue", "avg", ["product"])),
    ("Which are the top 2 regions by revenue?", query("revenue", by=["region"], limit=2)),
    ("Give me the three best months by units sold.", query("units", by=["month"], limit=3)),
    ("What is our total revenue?", query("revenue")),
    ("What was the largest number of units in a single order?", query("units", "max")),
    ("What is the mean number of units by region in the sales data?", query("units", "avg", ["region"])),
    (
        "Total revenue by product, for the North region only.",
        query("revenue", by=["product"], where=[("region", "eq", "North")]),
    ),
    (
        "Sum the revenue of sales with more than 30 units.",
        query("revenue", where=[("units", "gt", 30)]),
    ),
    (
        "How many units of the product Espresso were sold in each region?",
        query("units", by=["region"], where=[("product", "eq", "Espresso")]),
    ),
    ("Count the orders in each region of the sales data.", query("order_id", "count", ["region"])),
    ("Break down sales revenue by region and product.", query("revenue", by=["region", "product"])),
    ("List the products by revenue, lowest first.", query("revenue", by=["product"], order="asc")),
    (
        "Simulate our profit if revenue is between 80 and 120 and cost is between 50 and 70.",
        simulation(profit, (80, 120), (50, 70)),
    ),
    (
        "Simulate price * units, where price is 9 to 12 and units is 100 to 300.",
        simulation(product, (9, 12), (100, 300)),
    ),
    (
        "How risky is a launch with revenue from 2000 to 9000 and cost from 3000 to 5000? Run a simulation.",
        simulation(profit, (2000, 9000), (3000, 5000)),
    ),
    (
        "Run 5000 simulations of revenue between 10 and 40.",
        simulation(same, (10, 40), runs=5000),
    ),
    (
        "Simulate revenue - cost. Revenue is 100 to 200, most likely 180. Cost is 60 to 90, most likely 65.",
        simulation(profit, (100, 180, 200), (60, 65, 90)),
    ),
    (
        "Simulate hours * rate, with hours from 20 to 60 and rate from 70 to 95.",
        simulation(product, (20, 60), (70, 95)),
    ),
    (
        "Do a Monte Carlo run of demand, which is somewhere from 400 to 650.",
        simulation(same, (400, 650)),
    ),
    (
        "Simulate price * units - rent for price 4 to 6, units 500 to 900 and rent 1000 to 1200.",
        simulation(lambda price, units, rent: price * units - rent, (4, 6), (500, 900), (1000, 1200)),
    ),
    (
        "Simulate savings of between 15 and 45 with 2000 runs.",
        simulation(same, (15, 45), runs=2000),
    ),
    (
        "Should we rent or buy? Renting gains 3 to 8, and buying gains 1 to 12.",
        choice(rent=[(3, 8)], buy=[(1, 12)]),
    ),
    (
        "Recommend one: email with profit 200 to 400, or radio with profit 100 to 700.",
        choice(email=[(200, 400)], radio=[(100, 700)]),
    ),
    (
        "Which is the better site, Lyon (revenue 50 to 90) or Porto (revenue 60 to 75)?",
        choice(lyon=[(50, 90)], porto=[(60, 75)]),
    ),
    (
        "Choose between truck (margin 5 to 9), rail (margin 6 to 7) and ship (margin 2 to 14).",
        choice(truck=[(5, 9)], rail=[(6, 7)], ship=[(2, 14)]),
    ),
    (
        "Compare two options. Build: revenue 90 to 150, cost 60 to 80. "
        "Lease: revenue 70 to 100, cost 30 to 40.",
        choice(build=[(90, 150), (60, 80)], lease=[(70, 100), (30, 40)]),
    ),
    (
        "Pick the best action: hire, with a return of 10 to 30, or outsource, with a return of 15 to 22.",
        choice(hire=[(10, 30)], outsource=[(15, 22)]),
    ),
    (
        "Make a decision plan for revenue of 500 to 800 and cost of 300 to 450.",
        plan(profit, (500, 800), (300, 450)),
    ),
    ("Get the API contract of the engine.", contract),
    ("I need a decision plan for a project whose income is 30 to 55.", plan(same, (30, 55))),
    ("Draft a plan for the decision, with profit between 5 and 25.", plan(same, (5, 25))),
    (
        "Simulate revenue of 900 to 1500 and cost of 400 to 800. Then record the decision to restock.",
        simulation(profit, (900, 1500), (400, 800)),
        logged("restock"),
    ),
    (
        "Run a simulation of profit from 20 to 60, and after that log the decision to expand.",
        simulation(same, (20, 60)),
        logged("expand"),
    ),
    (
        "First simulate revenue from 300 to 500. Then log the decision to reorder, and execute it.",
        simulation(same, (300, 500)),
        logged("reorder"),
        executed,
    ),
    (
        "Get total units by region from sales, and then total revenue by month.",
        query("units", by=["region"]),
        query("revenue", by=["month"]),
    ),
    (
        "Simulate a gain of 40 to 90, record the decision to launch, and then carry it out.",
        simulation(same, (40, 90)),
        logged("launch"),
        executed,
    ),
    (
        "Look up revenue by product in sales. Then simulate growth between 2 and 9.",
        query("revenue", by=["product"]),
        simulation(same, (2, 9)),
    ),
    ("What is the lowest revenue of any order, per region?", query("revenue", "min", ["region"])),
    (
        "Find the total units in sales, then recommend either tea (profit 4 to 9) or cocoa (profit 5 to 7).",
        query("units"),
        choice(tea=[(4, 9)], cocoa=[(5, 7)]),
    ),
]
TASKS = [
    Task(request, tuple(steps), "held-out" if place % 3 == 2 else "tuning")
    for place, (request, *steps) in enumerate(_TASKS)
]
