"""What a model is shown of each family of results: a body, and the parts of its notice."""
