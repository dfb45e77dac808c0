"""Each rule of scripts/check_layers.py fails on a small project that breaks it."""
import subprocess
import sys

import pytest

from lab import REPOSITORY

MAIN = "int main(void) { return 0; }\n"
LISTS = "file(GLOB_RECURSE files *.c)\nlist(FILTER files EXCLUDE REGEX /main.c$)\n"
PROGRAMS = {"cli": "keyweir", "netd": "keyweir-netd", "api": "keyweir-daemon"}
LIBRARIES = ["base", "control", "supervisor", "dns", "newcomer"]
PROJECT = {
    "CMakeLists.txt": f"""cmake_minimum_required(VERSION 3.20)
        project(small LANGUAGES C)
        set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
        set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${{PROJECT_BINARY_DIR}})
        include_directories(${{PROJECT_SOURCE_DIR}})
        foreach(folder {" ".join([*LIBRARIES, *PROGRAMS])})
            add_subdirectory(${{folder}})
        endforeach()
        include(extra.cmake)
        include({REPOSITORY}/cmake/programs.cmake)""",
    "extra.cmake": "",
    **{
        f"{name}/CMakeLists.txt": f"{LISTS}if(files)\nadd_library({name} ${{files}})\nendif()\n"
        for name in LIBRARIES
    },
    **{
        f"{folder}/CMakeLists.txt": f"{LISTS}add_executable({program} main.c ${{files}})\n"
        f"target_link_libraries({program} control supervisor dns base)\n"
        for folder, program in PROGRAMS.items()
    },
    **{f"{folder}/main.c": MAIN for folder in PROGRAMS},
    "base/process_name.c": "int process_name;\n",
    "base/pair.h": "struct pair { int left, right; };\nstruct single { int only; };\n",
    "control/client.c": "int client;\n",
    "dns/query.c": "int query;\n",
    "supervisor/state.h": "extern int state;\n",
    "supervisor/state.c": "int state;\n",
    "supervisor/allowed.c": """#include <pthread.h>
        #include "base/pair.h"
        /* struct pair { is not defined again by a comment */
        struct pair zero = {0}, named = {.right = 1}, list[] = {{.left = 1}, {0}};
        struct single single = {1};
        pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;\n""",
}


def uses(symbol):
    return f"extern int {symbol};\nint main(void) {{ return {symbol}; }}\n"


def netd_with(library):
    return {"extra.cmake": f"target_link_libraries(keyweir-netd -Wl,--no-as-needed {library})"}


def with_pair(code):
    return {"control/client.c": f'#include "base/pair.h"\n{code}\n'}


NAME_THE_FIELDS = "control/client.c:2: name the fields"
FAULTS = {
    "upward include": (
        {"base/up.h": '#include "supervisor/state.h"\n'},
        "base/up.h:1 includes supervisor/state.h, but supervisor/ is not below base/",
    ),
    "relative include": (
        {"base/up.h": '#include "../supervisor/state.h"\n'},
        "supervisor/ is not below base/",
    ),
    "private header": (
        {"base/a_private.h": "", "dns/spy.h": '#include "base/a_private.h"\n'},
        "dns/spy.h:1 includes base/a_private.h, which is for the files of its own folder alone",
    ),
    "unlisted folder": ({"newcomer/new.c": "int new;\n"}, "newcomer/ has no place"),
    "cycle of includes": (
        {"base/a.h": '#include "base/in/b.h"\n', "base/in/b.h": '#include "base/pair.h"\n'},
        "a cycle: base/ -> base/in/ -> base/",
    ),
    "cycle of links": (
        {
            "base/a/a.c": "extern int b; int a, *to_b = &b;\n",
            "base/b/b.c": "extern int c; int b, *to_c = &c;\n",
            "base/c/c.c": "extern int a; int c, *to_a = &a;\n",
        },
        "a cycle: base/a/ -> base/b/ -> base/c/ -> base/a/",
    ),
    "client includes": (
        {"api/route.h": '#include "supervisor/state.h"\n'},
        "api/route.h:1 includes supervisor/state.h, but a client may only use",
    ),
    "client links": (
        {"control/client.c": "extern int state; int *to_state = &state;\n"},
        "control/client.c links to state in supervisor/state.c, but a client may only use",
    ),
    "supervisor in the daemon": (
        {"api/main.c": uses("state")},
        "keyweir-daemon links supervisor/state.c",
    ),
    "gate's parser in keyweir": ({"cli/main.c": uses("query")}, "keyweir links dns/query.c"),
    "missing program": (
        {"netd/CMakeLists.txt": ""},
        "lacks keyweir-netd or its link map",
    ),
    # With main.c and process_name.c, that is just the limit.
    "large netd": ({"netd/large.c": "int large;\n" * 9998}, "keyweir-netd links 10,000 lines"),
    "OpenSSL in netd": (netd_with("crypto"), "keyweir-netd links libcrypto"),
    "OpenSSL through a library": (netd_with("curl"), "keyweir-netd links libcrypto"),
    "libyaml in netd": (netd_with("yaml"), "keyweir-netd links libyaml"),
    "duplicate tag": (
        {"dns/pair.h": "struct pair {\n    int other;\n};\n"},
        "the tag 'pair' is defined more than once: base/pair.h, dns/pair.h",
    ),
    "positional": (with_pair("struct pair pair = {1, 2};"), NAME_THE_FIELDS),
    "partly positional": (with_pair("struct pair pair = {.left = 1, 2};"), NAME_THE_FIELDS),
    "positional in a table": (with_pair("struct pair pairs[] = {{0, 2}};"), NAME_THE_FIELDS),
    "positional in a macro": (
        with_pair("#define PAIR {1, 2}\nstruct pair pair = PAIR;"),
        NAME_THE_FIELDS,
    ),
}


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    """Builds the project with some files added or replaced, and runs the check on it."""
    top = tmp_path_factory.mktemp("layers")

    def write(files):
        for name, text in files.items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            if not (top / name).exists() or (top / name).read_text() != text:
                (top / name).write_text(text)

    def run(changes):
        write({**PROJECT, **changes})
        try:
            for program in PROGRAMS.values():
                (top / "build" / program).unlink(missing_ok=True)
            for command in ("cmake -B build -G Ninja", "ninja -C build"):
                subprocess.run(command.split(), cwd=top, check=True)
            command = [sys.executable, "-B", REPOSITORY / "scripts/check_layers.py", "build"]
            return subprocess.run(command, cwd=top, capture_output=True, text=True)
        finally:
            for name in changes:
                (top / name).unlink()

    return run


def test_a_project_that_keeps_the_rules_passes(check):
    result = check({"netd/large.c": "int large;\n" * 9997})
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_rule_is_named(check, fault):
    changes, message = FAULTS[fault]
    result = check(changes)
    assert result.returncode == 1
    assert message in result.stderr
