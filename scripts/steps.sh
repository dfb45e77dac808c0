# shellcheck shell=bash
# Runs the steps of scripts/test, and ends the run with the names of what failed.
# Source it after common.sh.

step_logs=$(mktemp -d)
trap 'rm -rf "$step_logs"' EXIT
failed_steps=()

# Prints the tests, fuzzers, build targets and files that a failed step's log names.
failures_in() {
    local patterns=(
        -e 's/^(FAILED|ERROR):? (.{1,200}).*/\2/p' # pytest, Ninja, scripts/fuzz, scripts/tidy.py
        -e 's/^\[  FAILED  \] (\w+)$/\1/p'         # a case of a cmocka program
        -e 's/^\s+[0-9]+ - (unit-.*)/\1/p'         # ctest
    )
    local file_and_line='s/^([^ :]+):[0-9]+:.*/\1/p' # the linters
    sed -nE "${patterns[@]}" "$1" | grep . || sed -nE "$file_and_line" "$1" | grep . || tail -n 5 "$1"
}

# Ends the run. The last lines name each failed step, and under it what failed there.
finish() {
    local name
    for name in "${failed_steps[@]}"; do
        say "FAILED: $name"
        failures_in "$step_logs/$name" | awk '!seen[$0]++ { print "    " $0 }' >&2
    done
    ((${#failed_steps[@]} == 0)) || exit 1
    say "All checks passed"
}

# check NAME COMMAND... lets the run go on after a failure, so that one run shows all failures.
check() {
    say "$1"
    "${@:2}" 2>&1 | tee "$step_logs/$1"
    ((PIPESTATUS[0] == 0)) || failed_steps+=("$1")
}

# need NAME COMMAND... is a step that later steps depend on, so its failure ends the run.
need() {
    local earlier_failures=${#failed_steps[@]}
    check "$@"
    ((${#failed_steps[@]} == earlier_failures)) || finish
}
