"""The 2015 paper's own protocol."""
