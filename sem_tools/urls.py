"""Database URLs, whose passwords must reach no message, log or store."""

import re

POSTGRES_URL = re.compile(r"postgres(ql)?(\+\w+)?://", re.IGNORECASE)


def without_password(text: str) -> str:
    text = re.sub(r"(://[^:/@\s]*):.*@", r"\1@", text, flags=re.DOTALL)
    return re.sub(r"(?i)\b(ssl)?password=[^&]*&?", "", text).rstrip("?&")
