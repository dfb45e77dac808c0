"""What a microVM reports to netd."""
import pathlib
import re
import struct

HEADER = (pathlib.Path(__file__).parents[3] / "ipc/guest_frame.h").read_text()
FRAME_TYPES = re.findall(r"^    FRAME_(\w+)", HEADER.split("};")[0], re.MULTILINE)
SECRET = b"real-value-0123456789"


def number_of(kind):
    return FRAME_TYPES.index(kind) + 1


def frame(kind, data=b"", job=1, step=b"~F"):
    return step + bytes([number_of(kind), job]) + data


PROGRAM = b"/work\0curl\0-H\0Authorization: " + SECRET + b"\0"
REPORTS = [
    *(2 * frame(kind, data) + b"~T" for kind in FRAME_TYPES for data in (b"", b"\1")),
    frame("PROGRAM", PROGRAM) + b"~T" + frame("PROGRAM_ENDED", b"\x2a"),
    2 * frame("PROGRAM", PROGRAM) + frame("PROGRAM", b"/" + SECRET, job=2) + b"~D",
    frame("PROGRAM", b"/\0true\0", step=b"~M") + b"~T~D" + frame("EXIT", b"\0", step=b"~M"),
    b"~C" + frame("EXIT", b"\1") + b"~T~C~T",
    frame("FAILURE", 400 * b"\x1b\xff") + frame("WRITE_LOST", b"no space\0left"),
    b"~R" + struct.pack("=BxHI", number_of("EXIT"), 1, 7) + b"\0~R\1",
    b"~Lpanic\r\n\x1b[2J~T~L" + 150 * b"line\n" + b"~D~L" + 2100 * b"x",
]

FUZZERS = {"guest_reports": (REPORTS, ["~F", "~M", "~R", "~L", "~T", "~C", "~D", SECRET])}
