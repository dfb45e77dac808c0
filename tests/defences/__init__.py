"""keyweir with one defence taken out: table.py has the changes, and rebuild.py builds each."""
