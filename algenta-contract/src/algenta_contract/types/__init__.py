"""What every other folder speaks of: calls, outcomes, the order, errors and profiles."""
