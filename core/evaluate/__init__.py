"""Statistics of a classifier or a forecast. Nothing here knows about rules."""
