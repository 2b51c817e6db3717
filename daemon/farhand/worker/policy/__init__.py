"""The policy's path rules and seals, which can only be judged on the host."""
