"""Makes text that holds a file's name fit for UTF-8.

A name is bytes, and Python keeps each that does not decode as a lone surrogate.
"""

import re
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")


def encodable(text: str) -> str:
    r"""Spells such bytes out: the Latin-1 name café becomes caf\xe9."""
    return _SURROGATE.sub(lambda match: ascii(match[0])[1:-1].replace("udc", "x"), text)


def encodable_json(document: Any) -> Any:
    """The same for every key and string in a JSON document."""
    if isinstance(document, dict):
        return {encodable_json(key): encodable_json(value) for key, value in document.items()}
    if isinstance(document, list | tuple):
        return list(map(encodable_json, document))
    return encodable(document) if isinstance(document, str) else document
