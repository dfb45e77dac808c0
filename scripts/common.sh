# shellcheck shell=bash
# What the scripts in this folder share. They source it from the top of the repository.

# Debian's modules belong to Debian's interpreter, whatever comes first on PATH.
# shellcheck disable=SC2034
PYTHON=(env PYTHONPATH="$PWD/tests" /usr/bin/python3 -B)
# What makes a second run quick. It lies outside the checkout, so a fresh checkout finds it too.
CACHE=${XDG_CACHE_HOME:-~/.cache}/keyweir-test
export PATH="$PATH:/usr/sbin:/sbin"

say() {
    printf '== [%02d:%02d] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*" >&2
}

die() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 2
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo -- "$@"
    else
        die "'$1' needs root: install sudo, or run this as root"
    fi
}

# build FOLDER [CMAKE_OPTION...]
build() {
    local folder=$1 generator=()
    shift
    [[ -e $folder/CMakeCache.txt ]] || generator=(-G Ninja)
    cmake -S . -B "$folder" "${generator[@]}" --log-level=WARNING "$@" &&
        cmake --build "$folder" --parallel "$(nproc)"
}

# The CMake option that compiles through ccache. Objects are found by content, in any checkout.
ccache_option() {
    local launcher=(env "CCACHE_DIR=$CACHE/ccache" CCACHE_MAXSIZE=1G "CCACHE_BASEDIR=$PWD"
        CCACHE_NOHASHDIR=1 CCACHE_COMPILERCHECK=content ccache)
    local IFS=';'
    echo "-DCMAKE_C_COMPILER_LAUNCHER=${launcher[*]}"
}
