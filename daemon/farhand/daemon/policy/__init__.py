"""What clients may touch, and the record of what they did."""
