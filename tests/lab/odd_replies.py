"""Replies in HTTP/1.1 that bend its rules as real servers do, each with what it means."""
import dataclasses
import random


@dataclasses.dataclass
class Reply:
    """The parts of a reply, for oddities to change. In `framing`, {size} is the body's size."""

    body: bytes
    status: int = 200
    before: str = ""
    status_line: str = "HTTP/1.1 {status} OK"
    fields: tuple = ("Content-Type: text/plain",)
    framing: tuple = ("Content-Length: {size}",)
    line_end: str = "\r\n"
    chunk_size: str = "{:x}"
    chunk_line_end: str = "\r\n"
    last_chunk: str = "0\r\n\r\n"
    has_empty_line: bool = True
    after: bytes = b""

    def _chunks(self):
        end = self.chunk_line_end.encode()
        for at in range(0, len(self.body), 3001):
            piece = self.body[at : at + 3001]
            yield self.chunk_size.format(len(piece)).encode() + end + piece + end
        yield self.last_chunk.encode()

    def __bytes__(self):
        lines = [
            self.status_line.format(status=self.status),
            *self.fields,
            *(field.format(size=len(self.body)) for field in self.framing),
            *[""] * self.has_empty_line,
        ]
        head = self.before + "".join(line + self.line_end for line in lines)
        is_chunked = "chunked" in "".join(self.framing).lower()
        body = b"".join(self._chunks()) if is_chunked else self.body
        return head.encode("latin-1") + body + self.after


CHUNKED = "Transfer-Encoding: chunked"
LENGTH = "Content-Length: {size}"


def status_line(text):
    return {"status_line": text}


def fields(*lines):
    return {"fields": lines}


def framing(*lines, **changes):
    return {"framing": lines, **changes}


# A reply takes at most one from each group.
GROUPS = [
    {
        "no phrase": status_line("HTTP/1.1 {status}"),
        "an empty phrase": status_line("HTTP/1.1 {status} "),
        "a phrase in Latin-1": status_line("HTTP/1.1 {status} Très bien"),
        "a phrase with a control character": status_line("HTTP/1.1 {status} O\x01K"),
        "a phrase without its space": status_line("HTTP/1.1 {status}OK"),
        "spaces in the status line": status_line("HTTP/1.1  {status}  OK "),
        "a tab in the status line": status_line("HTTP/1.1 {status}\tOK"),
        "HTTP/1.0": status_line("HTTP/1.0 {status} OK"),
        "HTTP/1.2": status_line("HTTP/1.2 {status} OK"),
    },
    {f"status {status}": {"status": status} for status in (203, 299, 404, 599, 999)},
    {
        "an empty line first": {"before": "\r\n"},
        "100 unasked": {"before": "HTTP/1.1 100 Continue\r\n\r\n"},
        "100 with a length": {"before": "HTTP/1.1 100 Continue\r\nContent-Length: 0\r\n\r\n"},
        "100 many times": {"before": "HTTP/1.1 100 Continue\n\n" * 80},
    },
    {
        "a space in a name": fields("Status Code: 200"),
        "a space before the colon": fields("X-A : 1"),
        "brackets in a name": fields("X-A[0]: 1", "X/B: 2"),
        "a name in Latin-1": fields("Clé: 1"),
        "no name": fields(": 1"),
        "no value": fields("X-A:", "X-B: \t "),
        "no space": fields("X-A:1"),
        "a folded header": fields("X-A: 1", " 2", "\t3", "X-B:", " 4"),
        "a folded first header": fields(" X-A: 1"),
        "a value in Latin-1": fields("Content-Disposition: attachment; filename=é\xff.txt"),
        "control characters in a value": fields("X-A: \x01a\x1b[0m\x7f"),
        "a carriage return in a value": fields("X-A: 1\rX-B: 2"),
        "a long header": fields("Content-Security-Policy: " + "a" * 60000),
        "200 KB of headers": fields(*(f"X-{n}: " + "a" * 50000 for n in range(4))),
        "many headers": fields(*(f"Set-Cookie: a{n}=1" for n in range(90))),
        "a long Connection": fields("Connection: " + ", ".join(f"x-{n}" for n in range(40))),
        "an offer to upgrade": fields("Upgrade: h2,h2c", "Connection: Upgrade, close"),
        "a Trailer header": fields("Trailer: X-Sum"),
    },
    {
        "lines that end in LF": {"line_end": "\n"},
    },
    {
        "a length twice": framing(LENGTH, LENGTH),
        "a list of lengths": framing("Content-Length: {size}, {size}"),
        "a signed length": framing("Content-Length: +{size}"),
        "a padded length": framing("content-LENGTH:\t000{size}  "),
        "a length with a semicolon": framing("Content-Length: {size};"),
        "bytes after the body": framing(LENGTH, after=b"\r\n"),
        "no length": framing(),
        "no length, and keep-alive": framing("Connection: keep-alive"),
        "the coding identity": framing("Transfer-Encoding: identity", LENGTH),
        "the coding binary": framing("Transfer-Encoding: binary"),
        "Chunked": framing("Transfer-Encoding: Chunked"),
        "chunked twice": framing(CHUNKED, CHUNKED),
        "chunks and a length": framing(CHUNKED, LENGTH),
        "a wrong length and chunks": framing("Content-Length: 1", CHUNKED),
        "chunk extensions": framing(CHUNKED, chunk_size='{:X};a=1;b="x; y";c'),
        "spaces around extensions": framing(CHUNKED, chunk_size="{:x} ; a = 1"),
        "spaces after a chunk's size": framing(CHUNKED, chunk_size="{:<8x}"),
        "spaces before a chunk's size": framing(CHUNKED, chunk_size="{:8x}"),
        "zeros before a chunk's size": framing(CHUNKED, chunk_size="{:016x}"),
        "chunks that end in LF": framing(CHUNKED, chunk_line_end="\n", last_chunk="0\n\n"),
        "odd trailers": framing(CHUNKED, last_chunk="0;a\r\nA b: 1\r\n 2\r\nno colon\r\n\r\n"),
        "a length in trailers": framing(CHUNKED, last_chunk="0\r\nContent-Length: 1\r\n\r\n"),
        "no empty line after chunks": framing(CHUNKED, last_chunk="0\r\n"),
    },
]
ALONE = {
    "204 with a length": framing("Content-Length: 5", status=204, body=b""),
    "204 with a body": framing(status=204, body=b"", after=b"hello"),
    "304 with a length": framing("Content-Length: 5", status=304, body=b""),
    "no empty line after the head": framing(body=b"", has_empty_line=False),
}


def odd_replies(seed, mixed_count):
    """By name: a reply for each oddity, and then some that have several."""
    rng = random.Random(seed)
    choices = [[item] for group in (*GROUPS, ALONE) for item in group.items()]
    for _ in range(mixed_count):
        choices.append([rng.choice(list(group.items())) for group in rng.sample(GROUPS, 3)])
    replies = {}
    for oddities in choices:
        reply = Reply(rng.randbytes(rng.choice([2, 700, 40000])))
        for _, changes in oddities:
            reply = dataclasses.replace(reply, **changes)
        replies[" + ".join(name for name, _ in oddities)] = reply
    return replies
