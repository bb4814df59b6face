"""The record of every order and call: the table of states, the store that enforces it, and its migration."""
