from haystack_algenta import AlgentaToolset

toolset = AlgentaToolset()

for entry in toolset.settle():
    print(entry.id, "is now", entry.outcome)
