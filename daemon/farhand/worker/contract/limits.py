"""The limits that tools share."""

MAX_LINES = 2000  # in a result meant for a model
MAX_BYTES = 51_200  # likewise
MAX_WHOLE_FILE_BYTES = 64 << 20  # of a file that must be held in memory: edited, sealed, an image
