"""A project, and an agent for it that only runs shell commands, for tests of what surrounds it."""
from .audit import AuditLog
from .images import busybox_layer, entry, layer, symlink, write_layout
from .web import git

KEY = "sk-ant-api03-CanaryRealValue0123456789abcdefghij"
# Its last argument is a line for sh. keyweir's own arguments come before that.
PROGRAM = """#!/bin/sh
for line; do :; done
case $line in -*) line="echo interactive" ;; esac
exec sh -c "$line" "$0" "$@"
"""
NPM = f"""#!/bin/sh
echo "$@" >>/var/npm-calls
cat >/bin/claude <<'END'
{PROGRAM}END
chmod 755 /bin/claude
"""
USERADD = """#!/bin/sh
echo agent:x:1001:1001::/home/agent:/bin/sh >>/etc/passwd
mkdir /home/agent && chown 1001:1001 /home/agent
"""


def image(folder):
    """A tiny image whose npm installs the stand-in for Claude Code."""
    tools = "chmod chown grep mkdir nproc touch".split()
    extras = layer(
        entry("home/"),
        entry("var/"),
        entry("bin/npm", NPM, mode=0o755),
        entry("bin/useradd", USERADD, mode=0o755),
        *(symlink(f"bin/{tool}", "busybox") for tool in tools),
        *(entry(f"bin/{tool}", "#!/bin/sh\n", mode=0o755) for tool in ("sudo", "git", "rg")),
    )
    write_layout(folder, [busybox_layer(), extras])
    return f"oci:{folder}"


class Project:
    """`keyweir.folder` as a git repository, with stand-ins for the agents on the host's PATH."""

    def __init__(self, keyweir):
        self.keyweir = keyweir
        self.folder = keyweir.folder
        self._runs = 0
        git("init", "-q", self.folder)
        programs = keyweir.scratch / "bin"
        for name in "claude", "codex", "gemini", "opencode":
            keyweir.write(programs / name, PROGRAM).chmod(0o755)
        keyweir.env["PATH"] = f"{programs}:{keyweir.env['PATH']}"
        keyweir.env["ANTHROPIC_API_KEY"] = KEY

    def git(self, *arguments):
        return git("-C", self.folder, *arguments)

    def arguments(self, line, *options, name="claude"):
        """Those of `keyweir agent`, for a new `keyweir.log`."""
        self._runs += 1
        self.keyweir.log = AuditLog(self.keyweir.scratch / f"agent{self._runs}.jsonl")
        named = [name] if name else []
        return ["agent", *named, "--audit", self.keyweir.log.path, *options, "--", line]

    def on_host(self, line, *options, name="claude", **popen_options):
        return self.keyweir(*self.arguments(line, "--host", *options, name=name), **popen_options)

    def sh(self, line, *options, **others):
        """The output of a line that must succeed under `agent --host`."""
        result = self.on_host(line, *options, **others)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def rules(self, *options):
        """What a run is allowed, as its log has it."""
        self.sh("true", *options)
        return self.keyweir.log.find("start")[0]["rules"]["network"]["allow"]
