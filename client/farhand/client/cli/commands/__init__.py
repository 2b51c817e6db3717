"""One module for each command, named after it. Dispatch, help and completion find it here."""
