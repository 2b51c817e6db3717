"""Install the large programs that tests/applications needs. Part of `scripts/test-applications`."""

from scripts import agent_programs, editor_programs
from scripts.install_programs import run_installers

if __name__ == "__main__":
    run_installers(agent_programs.install_missing, editor_programs.install_missing)
