"""What bash and the jobs share: preparing a command, and keeping its output."""
