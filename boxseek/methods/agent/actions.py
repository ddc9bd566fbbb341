"""The nine actions (section 3.1 of the paper)."""

ACTION_NAMES = ("right", "left", "up", "down", "bigger", "smaller", "fatter", "taller", "trigger")
ACTIONS = len(ACTION_NAMES)
TRIGGER = ACTIONS - 1
NO_ACTION = ACTIONS  # fills a history that is not yet full
