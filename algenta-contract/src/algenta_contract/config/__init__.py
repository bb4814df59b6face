"""What the application sets: settings, guardrails, the caller and the engine's address."""
