from haystack_algenta import AlgentaToolset

toolset = AlgentaToolset(ledger_url="sqlite:///ledger.db")

for entry in toolset.settle():
    print(entry.decision_id, "is now", entry.outcome)
