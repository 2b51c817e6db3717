"""The worker's primitives over one resident POSIX `sh`, for hosts that have no usable Python."""
