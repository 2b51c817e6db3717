"""`farhand setup`: one module per thing to set up, each with `OPTIONS` and `run`."""
