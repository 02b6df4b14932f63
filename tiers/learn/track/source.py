"""Reads a learner's C just well enough to find a name in it, and to add starting code."""

import re

from tiers.learn.track.stages import Stage
from tiers.testing.compiler import COMMENT_OR_STRING, without_comments


def mentions(source: str, name: str) -> int:
    """Count how often the code holds `name` as a word."""
    return len(re.findall(rf"\b{name}\b", without_comments(source)))


def with_starting_code(source: str, stage: Stage) -> str:
    """Return `source` with the stage's starting code in it. Nothing that was there is changed."""
    if mentions(source, stage.adds[0]):
        return source
    # A comment's line breaks go too, so that no line seems to end inside one.
    code = COMMENT_OR_STRING.sub(lambda found: " " * len(found[0]), source)
    for name in (stage.goes_before, "gemm"):
        if header := re.search(rf"^[^;{{}}#\n]*\b{name}\s*\([^;{{}}]*\)\s*\{{", code, re.MULTILINE):
            break
    else:
        raise ValueError("it defines no function gemm, before which the starting code would go")
    # Go back to the end of the last declaration or directive, past the function's own comment.
    ends = re.finditer(r"(?:[;}][ \t\r]*|#(?:.*\\\r?\n)*.*)\n", code[: header.start()])
    place = max((end.end() for end in ends), default=0)
    piece = f"\n{stage.starting_code}" if place else f"{stage.starting_code}\n"
    if "\r\n" in source:
        piece = piece.replace("\n", "\r\n")
    return source[:place] + piece + source[place:]
