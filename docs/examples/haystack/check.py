from haystack_algenta import AlgentaToolset

print(AlgentaToolset(profile="execute").check())
