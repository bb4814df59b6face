"""The audit log and the traces."""
