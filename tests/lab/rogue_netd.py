"""The real keyweir-netd, taken over once it has confined itself."""
import shutil
import struct

from .preload import library_beside, preload_into_helper

# From ipc/netd_protocol.h.
FD_CHANNEL, FD_SERVICES = 3, 4
NOTICE_MESSAGE, NOTICE_GUEST = 4, 12
SERVICE_SIGN_SEAL, SERVICE_OPEN_HOST_FILE = 1, 4


def _fields(**fields):
    return b"".join(
        name.encode() + b"\0" + struct.pack(">I", len(value)) + value
        for name, value in fields.items()
    )


def notice(kind, **fields):
    body = bytes([kind]) + _fields(**fields)
    return FD_CHANNEL, struct.pack(">IB", len(body), 0) + body


def service_request(kind, **fields):
    return FD_SERVICES, bytes([kind]) + _fields(**fields)


class RogueNetd:
    """Each netd that `keyweir` starts from now on tries to reach the folder `outside` and to start
    a program. It then sends the supervisor `message`, and goes on with its usual work."""

    def __init__(self, keyweir, message=(FD_CHANNEL, b"")):
        self._folder = folder = keyweir.scratch / "rogue-netd"
        self.outside = folder / "outside"
        self.outside.mkdir(parents=True)
        (self.outside / "precious").write_text("untouched")
        shutil.copy("/bin/true", self.outside / "program")
        (folder / "report").touch()
        fd, content = message
        (folder / "message").write_bytes(content)
        keyweir.own(folder)
        library = library_beside(__file__)
        preload_into_helper(keyweir, "keyweir-netd", library, LAB_FOLDER=folder, LAB_MESSAGE_FD=fd)

    def what_worked(self):
        """The attempts that the kernel did not forbid."""
        outcomes = [line.split() for line in (self._folder / "report").read_text().splitlines()]
        assert outcomes[-1][0] == "inet-socket", "it did not get to its last attempt"
        return {attempt for attempt, outcome in outcomes if outcome != "EPERM"}

    def is_outside_untouched(self):
        names = sorted(path.name for path in self.outside.iterdir())
        precious = (self.outside / "precious").read_text()
        return names == ["precious", "program"] and precious == "untouched"
