"""The settings: their schema, the presets, and the defaults that depend on the data."""
