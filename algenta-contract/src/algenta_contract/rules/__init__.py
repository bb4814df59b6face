"""Every rule, each in a module of its own. No I/O.

`Policy` lists the rules that judge a call by itself. `decide` lists those that judge an order by its history.
"""
