"""Libraries that are preloaded into keyweir's programs."""
import hashlib
import pathlib
import shlex
import shutil
import subprocess

from .cache import cached

ASAN_OPTIONS = "verify_asan_link_order=0:detect_leaks=0"


def library_beside(module_file):
    """Builds the C file that has the same name as that Python file."""
    source = pathlib.Path(module_file).with_suffix(".c")

    def build(folder):
        flags = "-D_GNU_SOURCE -O1 -Wall -Wextra -Werror -shared -fPIC".split()
        subprocess.run(["cc", *flags, "-o", folder / "library.so", source], check=True)

    version = hashlib.sha256(source.read_bytes()).hexdigest()[:12]
    return cached(f"preload-{source.stem}-{version}", build) / "library.so"


def preload_into_helper(keyweir, helper, library, **variables):
    """Gives `keyweir` an installation of its own, in which that helper starts with the library.

    A helper inherits no variables, so a script takes its place and sets them.
    """
    folder = keyweir.scratch / f"with-{helper}"
    folder.mkdir()
    shutil.copy(keyweir.build / "keyweir", folder)
    real = shutil.copy(keyweir.build / helper, folder / f"real-{helper}")
    variables.update(LD_PRELOAD=shutil.copy(library, folder), ASAN_OPTIONS=ASAN_OPTIONS)
    settings = shlex.join(f"{name}={value}" for name, value in variables.items())
    (folder / helper).write_text(f'#!/bin/sh\nexport {settings}\nexec {real} "$@"\n')
    (folder / helper).chmod(0o755)
    for program in keyweir.build.glob("keyweir-*"):
        if program.name != helper:
            (folder / program.name).symlink_to(program)
    keyweir.build = folder
