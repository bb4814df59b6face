from haystack_algenta import AlgentaDecisionExecutor, AlgentaToolCaller

result = AlgentaDecisionExecutor().run("dec_0001", "https://hooks.example/orders")

if unknown := result.get("unknown"):
    decision = AlgentaToolCaller("get_decision", profile="full").run(
        {"decision_id": unknown.decision_id}
    )
    print(unknown.decision_id, "was", decision["result"]["execution_status"])
