"""The driver: its loop, and the stages that the methods share."""
