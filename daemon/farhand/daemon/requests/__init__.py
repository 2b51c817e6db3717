"""A request's caller, its life, and its route to a worker."""
