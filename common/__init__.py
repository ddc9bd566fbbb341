"""What every layer shares: boxes, configuration, errors, files and metric names."""

# Here and not in metadata, because a submitted job runs from a folder that is not installed.
VERSION = "0.3.0"
