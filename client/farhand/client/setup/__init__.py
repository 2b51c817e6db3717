"""What `farhand setup` does. Each `set_up` function returns the text to show the user."""
