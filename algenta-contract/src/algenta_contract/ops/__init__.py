"""`check`, and the `algenta-ops` command."""
