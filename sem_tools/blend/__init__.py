"""The default model. Exports carry its source, so it imports only what they can."""
