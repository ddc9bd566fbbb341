"""The HTML report, and animations of a search."""
