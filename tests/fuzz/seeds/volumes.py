"""What a guest and its engine ask of the file server."""
import pathlib
import random
import re
import struct

SOURCE = (pathlib.Path(__file__).parents[1] / "volumes.c").read_text()
NAMES = re.findall(r'"(.*?)"', SOURCE.split("names[] = {")[1].split("};")[0])


def steps(text, top=0):
    """Each step is a letter and up to five names or numbers. T is the slot of the volume."""

    def byte(word):
        return top if word == "T" else int(word) if word.isdigit() else NAMES.index(word)

    return b"".join(
        (letter.encode() + bytes(map(byte, words))).ljust(6, b"\0")
        for letter, *words in map(str.split, text.split(";"))
    )


USE = "o 4; r 4; o 4 0 0 0 1; w 4 1; r 4; a 4 0 0 2 41; f 4 0 0 5; L 4 0 1 2 1; x 4; g 4"
SCRIPTS = [
    *(f"l T {name} 4; {USE}; k T b 4; v T {name} T e" for name in NAMES[:22]),
    *(f"l T d 3; l 3 {name} 4; {USE}; v 3 {name} T b; v T d T e" for name in NAMES[14:20]),
    "l T hidden 3; l 3 a 4; o 4; r 4; m T hidden 3; c 3 a 4; w 4; D 3; v T hidden T e",
    "l T out 3; g 3 0 0 0 1; D 3; l 3 a 4; o 4; r 4; c 3 b 4; l T .. 3; l T out/a 4",
    f"l T .git 3; l 3 config 4; {USE}; l 3 hooks 5; c 5 b 6; w 6; v T .git T e; v T e T .git",
    "m T e 3; c 3 config 4; w 4; m 3 objects 5; m 3 hooks 5; c 5 a 6; c 3 HEAD 4; v T e T .git",
    "m T e 3; c 3 HEAD 4; c 3 commondir 4; l T d 5; c 5 config 4; v T e 5 .git; s T b 4 .git",
    "l T .npmrc 4; o 4 0 0 0 1; r 4; H T 5; r 4; W; r 4; w 4; i; D T",
    "c T b 4; k T a.pem 4; w 4; H T 8; W; r 4; u T a.pem; r 4; l T b 5; o 5; r 5",
    "c T sedAbCdEf 4; w 4; v T sedAbCdEf T .env; H T 3 0 0 1; l T .env 4; o 4; r 4",
    "l T d 3; l 3 a 4; o 4; H T 2 0 3 5; H T 2 0 0 4; l 3 a 5; r 4; c 3 b 5; W; i",
    "l T a 4; o 4 0 0 0 1; w 4 0 0 5; k T b 4; u T a; u T b; w 4 5; x 4; F 4 0 0 8",
    "m T e 3; c 3 a 4; w 4; v T e T d 2; v T a T .env 2; l T d 3; u 3 a; d T d; d T e",
]


def random_steps(chance):
    """Few names and slots, so that the steps meet each other's files."""
    top = chance.choice([0, 0, 0, 1, 2, 2])
    names = [NAMES.index("d"), *chance.sample(range(NAMES.index("..")), chance.randint(2, 5))]
    names += chance.choice([[], [], [NAMES.index(name) for name in (".git", "HEAD", "config")]])
    folders, files = [top, top, 3, 5], [4, 6]

    def step():
        name, other = chance.choices(names, k=2)
        folder, file, number = chance.choice(folders), chance.choice(files), chance.randrange(256)
        few = chance.choices([0, 0, 0, *range(10)], k=2)
        return chance.choice(
            [
                f"{chance.choice('llm')} {folder} {name} {chance.choice(folders[2:])}",
                f"l {folder} {name} {file}; o {file} 0 0 0 {number}; r {file}",
                f"{chance.choice('cccnskkk')} {folder} {name} {file} {other} {number % 8}",
                *2 * [f"v {folder} {name} {chance.choice(folders)} {other} {number % 4}"],
                f"{chance.choice('uud')} {folder} {name}",
                *2 * [f"{chance.choice('rrwwwafxxLFg')} {file} {few[0]} 0 {few[1]} {number}"],
                f"{chance.choice('DaFiW')} {folder} 0 0 0 {number}",
                f"H {top} {chance.randrange(70)} 0 {chance.randrange(7)} {number}",
            ]
        )

    return bytes([chance.randrange(16)]) + steps(";".join(step() for _ in range(80)))


REQUESTS = [
    *(random_steps(random.Random(seed)) for seed in range(200)),
    *(b"\0" + steps(text, top) for text in SCRIPTS for top in range(3)),
    *(b"\x0f" + steps(text) for text in SCRIPTS),
    *(b"\0" + steps(f"l T a 4; o 4; R 4 0 0 0 {code}") + b"\x60" + bytes(96) for code in range(52)),
]


def message(request, layout="", *values, descriptor=0):
    body = struct.pack(f"={layout}", *values)
    return bytes([request, descriptor, len(body)]) + body


HANDSHAKE = [
    message(1),
    message(2, "Q", 1 << 29),
    message(15),
    message(5, "IIQQQQ", 1, 0, 0, 1 << 16, 1 << 20, 0, descriptor=1),
    message(8, "II", 1, 16),
    message(9, "IIQQQQ", 1, 0, 1 << 20, (1 << 20) + 4096, (1 << 20) + 8192, 0),
    message(10, "II", 1, 65535),
    message(13, "Q", 1, descriptor=2),
    message(12, "Q", 1, descriptor=2),
    message(11, "II", 1, 0),
]

FUZZERS = {"volumes": (REQUESTS, ["l\0", "v\0", "H\0"]), "engine": ([b"".join(HANDSHAKE)], [])}
