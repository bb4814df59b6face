"""The one path of a call, which joins the other folders.

_pipeline    strip, trace, audit; then a read is sent, and the rest goes on to one of these two
_writing     a simulation, a decision or another write: recorded, sent, looked up if need be
_ordering    an order: its terms, and the rules, until they allow a send or give an outcome
_sending     an order that the rules have allowed: sent, looked up if need be, recorded
_answering   what a person says of an order
"""
