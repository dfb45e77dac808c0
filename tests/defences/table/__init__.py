"""Each defence, the cases of `keyweir selftest` that must fail without it, and why they fail.

Where the gate and netd both check a thing, the row takes out the decision that they share.
"""
import importlib
import pkgutil

DEFENCES = {
    row.name: row
    for area in pkgutil.iter_modules(__path__)
    for row in importlib.import_module(f"{__name__}.{area.name}").ROWS
}
MICROVM_CASES = {
    case
    for row in DEFENCES.values()
    for case in row.cases
    if case.startswith(("loan-", "volume-"))
}
