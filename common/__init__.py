"""What every layer shares: boxes, windows, images, errors and files. It imports no torch."""

# Here and not in metadata, because a submitted job runs from a folder that is not installed.
VERSION = "0.4.0"
