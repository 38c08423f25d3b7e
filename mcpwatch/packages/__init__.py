"""Installing the releases of npm and PyPI packages, and the sandbox that they and commands run in."""

from mcpwatch.packages.installs import Installs
from mcpwatch.packages.sandbox import Program, check_sandbox, program_of, sandboxed
