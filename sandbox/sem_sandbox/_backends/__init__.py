"""The ways to start a confined worker."""
