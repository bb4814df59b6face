from haystack import Pipeline, component
from haystack_algenta import AlgentaDecisionExecutor, AlgentaToolCaller


@component
class DecisionId:
    @component.output_types(decision_id=str)
    def run(self, logged: dict):
        return {"decision_id": logged["decision_id"]}


pipeline = Pipeline()
pipeline.add_component("log", AlgentaToolCaller("log_decision", profile="govern"))
pipeline.add_component("id", DecisionId())
pipeline.add_component("execute", AlgentaDecisionExecutor())
pipeline.connect("log.result", "id.logged")
pipeline.connect("id.decision_id", "execute.decision_id")

for confidence in (0.9, 0.4):
    # Log both of the numbers that the gates check.
    numbers = {"confidence": confidence, "risk_p5": -200}
    result = pipeline.run({"arguments": {"chosen_action": "restock", **numbers}})
    print(confidence, "->", *result["execute"])
