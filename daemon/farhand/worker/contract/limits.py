"""The limits that tools share with each other and with the daemon."""

MAX_LINES = 2000  # in a result meant for a model
MAX_BYTES = 51_200  # in such a result too
MAX_WHOLE_FILE_BYTES = 64 << 20  # of a file that must be held in memory: edited, sealed, an image
BLOCK_BYTES = 4 << 20  # the unit in which an interrupted copy resumes
DIGEST_BYTES = 16  # of a block's hash
INTENT_LOG_SECONDS = 7 * 86400  # how long a host keeps the log of a mutation that nobody asks about
