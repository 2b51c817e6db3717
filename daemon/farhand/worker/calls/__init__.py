"""What every tool starts from: its call, and the file that a path names."""
