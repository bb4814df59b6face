"""What a model is offered, how its arguments are read, and what it reads of a result."""
