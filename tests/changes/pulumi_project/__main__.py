from everyday import CHANGES

for change in CHANGES:
    change.declare()
