"""keyweir with one defence taken out. table/ has a row for each defence, edits.py changes the
function that a row names, and rebuild.py builds the result."""
