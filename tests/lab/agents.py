"""The real coding agents, from npm at the versions that agent_packages/ pins. For slow tests."""
import pathlib
import shutil

from . import models, node_image, npm_registry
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
OTHER_HOSTS = [
    "chatgpt.com",
    "github.com",
    "api.github.com",
    "raw.githubusercontent.com",
    "models.opencode.ai",
]


def programs():
    """A folder for PATH, with the four agents in it."""
    modules = node_modules(PACKAGES)

    def fill(folder):
        for name, path in PROGRAMS.items():
            (folder / name).symlink_to(modules / path)

    return cached(f"agents-{modules.parent.name}", fill)


def offer_in_microvm(lab, keyweir):
    """Gives `keyweir` the agents' default image, and returns the lab's two package sources.

    Installing takes minutes under emulation, so its results are kept between tests and runs.
    keyweir installs again by itself when the steps change.
    """

    def fill(folder):
        (folder / "setups").mkdir(0o700)
        result = keyweir("image", "import", node_image.root(), node_image.NAME)
        assert result.returncode == 0, result.stderr
        shutil.move(keyweir.state / "images", folder)

    kept = cached(f"installed-{node_image.root().name}", fill)
    for name in "images", "setups":
        (keyweir.state / name).symlink_to(kept / name)
    return [
        node_image.debian_mirror(lab),
        npm_registry.registry(lab, PACKAGES / "package-lock.json"),
    ]


def other_hosts(lab):
    """Hosts that the agents ask at their start but can do without. They have nothing to give."""
    origins = {name: lab.origin(name) for name in OTHER_HOSTS}
    for origin in origins.values():
        origin.fallback = lambda exchange, _: exchange.reply({}, status=404)
    origins["chatgpt.com"].routes["/backend-api/codex/models"] = lambda exchange, _: (
        exchange.reply(models.OpenAI.REFUSAL, status=401)
    )
