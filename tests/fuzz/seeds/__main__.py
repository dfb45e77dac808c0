"""Writes each fuzzer's seeds to FOLDER/NAME/, and its dictionary to FOLDER/NAME.dict.

Usage: python3 -m fuzz.seeds FOLDER. Each fuzzer's own file says how it reads an input.
"""
import pathlib
import shutil
import sys

from . import apis, files, guests, http, packets, parsers, requests, volumes


def as_bytes(text):
    return text if isinstance(text, bytes) else text.encode("latin-1")


def write(folder, name, seeds, words):
    (folder / name).mkdir(parents=True)
    for number, seed in enumerate(seeds):
        (folder / name / str(number)).write_bytes(as_bytes(seed))
    escaped = ("".join(f"\\x{byte:02x}" for byte in as_bytes(word)) for word in words)
    (folder / f"{name}.dict").write_text("".join(f'"{word}"\n' for word in escaped))


if __name__ == "__main__":
    top = pathlib.Path(sys.argv[1])
    shutil.rmtree(top, ignore_errors=True)
    for module in apis, files, guests, http, packets, parsers, requests, volumes:
        for fuzzer, (seeds, words) in module.FUZZERS.items():
            write(top, fuzzer, seeds, words)
