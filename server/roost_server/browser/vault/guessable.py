"""Tells a secret that is also ordinary text, such as `password`, from one that no page would hold by chance."""

import re

MAX_WORD_CHARS = 13
MIN_RUN_CHARS = 8

_ONSET = "(?:[bcdfghjklmnprstvwyz]|[bcfgps]l|[bcdfgptw]r|[cpstw]hr?|s[ckmnptw]|tw|kn|s[cpt]r|sch|spl)"
_CODA = (
    "(?:[bcdfgklmnprstwx]|[lnrs][dkt]|[cprst]h|ck|[cfpx]t|ff|ll|ss|tt|dd|ng|m[bp]|l[fmp]|r[bcfglmn]|[gmw]n"
    "|[nrt]ch|(?:[dlnprw]|ng)th|[nr]st|mpt|ght?)"
)
_BETWEEN_VOWELS = re.compile(f"{_CODA}?s?{_ONSET}?")
_RUNS = ("01234567890123", "9876543210")
_LABEL = re.compile(
    r"(?:pass(?:word|wort|code|phrase)?|pwd|kennwort|contraseña|mot de passe|secret|pin|code)"
    r"[\"']?(?:\s{0,3}[:=]|\s(?:is|was|ist|est|es):?\s)\s{0,20}[\"'“]?\Z"
)
_LABEL_CHARS = 48


def is_ordinary(value: str) -> bool:
    """Whether it is spelt like one word, or is a run such as 12345678."""
    folded = value.lower()
    if len(value) >= MIN_RUN_CHARS and (len(set(folded)) == 1 or any(folded in run for run in _RUNS)):
        return True
    if not re.fullmatch("[A-Z]?[a-z]+|[A-Z]+", value) or len(value) > MAX_WORD_CHARS:
        return False
    first, *others = re.split("[aeiouy]{1,3}", folded.replace("qu", "k"))
    if not others or not re.fullmatch(f"{_ONSET}?", first):
        return False
    return all(_BETWEEN_VOWELS.fullmatch(each) for each in others[:-1]) and bool(
        re.fullmatch(f"{_CODA}?s?", others[-1])
    )


def is_labelled(text: str, start: int) -> bool:
    """Whether what begins there is given out as a secret, as after "password is". `text` is in small letters."""
    return bool(_LABEL.search(text, max(0, start - _LABEL_CHARS), start))
