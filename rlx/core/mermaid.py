"""Text in a Mermaid chart."""

import re


def label(*lines: str) -> str:
    """All but plain characters become entity codes, so that no name is read as markup."""
    escaped = (
        re.sub(r"[^A-Za-z0-9 .,:\[\]-]", lambda found: f"#{ord(found[0])};", line) for line in lines if line
    )
    return f'"{"<br>".join(escaped)}"'
