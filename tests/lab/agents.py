"""The real coding agents, from npm at the versions that agent_packages/ pins. For slow tests."""
import pathlib

from .cache import cached
from .unpacked import node_modules

PACKAGES = pathlib.Path(__file__).with_name("agent_packages")
# Where install scripts would only link a package's native program into place, it is used directly.
PROGRAMS = {
    "claude": "@anthropic-ai/claude-code-linux-x64/claude",
    "codex": ".bin/codex",
    "gemini": ".bin/gemini",
    "opencode": "opencode-linux-x64-baseline/bin/opencode",
}


def programs():
    """A folder for PATH, with the four agents in it."""
    modules = node_modules(PACKAGES)

    def fill(folder):
        for name, path in PROGRAMS.items():
            (folder / name).symlink_to(modules / path)

    return cached(f"agents-{modules.parent.name}", fill)
