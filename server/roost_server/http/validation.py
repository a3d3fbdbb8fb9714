"""Says in plain words why a request's body does not have the shape that its route takes."""

import re

import msgspec

_KINDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "an object",
}
_BOUNDS = {">=": "at least", "<=": "at most", ">": "more than", "<": "less than"}
_UNITS = {"str": "characters", "array": "entries"}


def explain(error: msgspec.ValidationError) -> str:
    problem, _, path = str(error).partition(" - at `$")
    field = path.strip(".`")
    if found := re.fullmatch(r"Object (missing required|contains unknown) field `(.*)`", problem, re.DOTALL):
        name = f"{field}.{found[2]}".lstrip(".")
        return f"The field `{name}` is needed." if "missing" in found[1] else f"There is no field `{name}`."
    return f"{f'The field `{field}`' if field else 'The request'} {_complaint(problem)}."


def _complaint(problem: str) -> str:
    if re.fullmatch(r"Expected `\w+` of length >= 1", problem):
        return "cannot be empty"
    if found := re.fullmatch(r"Expected `(\w+)` of length ([<>]=) (\d+)", problem):
        return f"must have {_BOUNDS[found[2]]} {found[3]} {_UNITS.get(found[1], 'entries')}"
    if found := re.fullmatch(r"Expected `\w+` ([<>]=?) (.+?)(?:\.0)?", problem):
        return f"must be {_BOUNDS[found[1]]} {found[2]}"
    if found := re.fullmatch(r"Expected `(\w+)[^`]*`, got `\w+`", problem):
        return f"must be {_KINDS.get(found[1], found[1])}"
    if found := re.fullmatch(r"Invalid (?:enum )?value (.*)", problem, re.DOTALL):
        return f"cannot be {found[1]}"
    if problem.startswith("Expected `str` matching regex"):
        return "has a character that it cannot hold, or is not in the form that it needs"
    return f"is not valid: {problem.rstrip('.')}"
