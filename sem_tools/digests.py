"""Short, stable names for content."""

import hashlib
import json


def digest(*parts: object, length: int = 16) -> str:
    text = json.dumps(parts, sort_keys=True, default=repr)
    return hashlib.sha256(text.encode()).hexdigest()[:length]
