"""Compares two JSON documents by their fields and the fields' types, not by their values."""

from collections import defaultdict

# What these hold depends on the moment: a busy machine is flagged, and a short run has no readings.
# Notes are remarks on the plan at hand.
_MAY_BE_EMPTY = ("flags", "during", "notes")
# Their keys are paths, and those of the sources are not promised.
_BY_PATH = ("files",)
_TYPES = {bool: "boolean", int: "number", float: "number", str: "string"}


def _collect(value, place, found):
    if isinstance(value, dict):
        found[place].add("object")
        for key, item in value.items():
            if not (place.endswith(_BY_PATH) and key.startswith("src/")):
                _collect(item, f"{place}.{key}", found)
    elif isinstance(value, list):
        found[place].add("array")
        for item in () if place.endswith(_MAY_BE_EMPTY) else value:
            _collect(item, f"{place}[]", found)
    else:
        found[place] |= set() if value is None else {_TYPES[type(value)]}
    return found


def broken_fields(released, today):
    """The fields that have gone, or have another type. One that was null may now have any."""
    old, new = (_collect(document, "", defaultdict(set)) for document in (released, today))
    return [
        place for place, types in old.items() if place not in new or (types and types != new[place])
    ]
