"""What a microVM reports to netd, and the changes that it lists after a setup."""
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

# tests/fuzz/change_list.c has this line in its CA's certificate.
AUTHORITY_LINE = 16 * b"Q0Eh"
PEM = b"-----BEGIN A\n" + AUTHORITY_LINE + b"\n-----END A\n"
JAVA_STORE = (
    b"\xfe\xed\xfe\xed\0\0\0\2\0\0\0\1\0\0\0\2\0\1a" + bytes(8) + b"\0\1X\0\0\0\x30" + 16 * b"CA!"
)
CHANGES = [
    b"~F0new~Ccontent~Auser.a\0value~I1~F0twin~I1~L0link~Tnew~X0file~N0device",
    b"~D0a~X1b~D0moved~R/a/b~F1more~D1c~O",
    b"~X0a~D0renamed~Ra~D1b~D2c~D3d~F4deep",
    b"~F0sparse~Cstart~H\3~Cend~H\1",
    b"~F0bundle~Ckept\n" + PEM,
    b"~D0etc~D1ssl~D2certs~F3own~C" + PEM + b"~F3java~C" + JAVA_STORE,
    b"~F0raw~Bextents\0" + struct.pack(">3Q", 0, 0, 0) + b"~Bsize\0" + struct.pack(">Q", 1 << 36),
]

FUZZERS = {
    "change_list": (CHANGES, [*(f"~{letter}" for letter in "DFLNXABCHIORT"), "/a/b", PEM]),
    "guest_reports": (REPORTS, ["~F", "~M", "~R", "~L", "~T", "~C", "~D", SECRET]),
}
