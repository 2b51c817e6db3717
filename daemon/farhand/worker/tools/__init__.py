"""One function for each operation that the daemon can ask for.

The function has the operation's name, and its module is named after the first word of that name:
`job_wait` is in `job.py`. A module is loaded when it is first needed.
"""
