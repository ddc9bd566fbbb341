"""The ways to detect."""
