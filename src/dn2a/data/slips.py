"""Labels that are likely slips of the hand, and would become classes if nobody asked."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from dn2a._util.notices import warn
from dn2a.data.names import as_class, plain_name, without_point
from dn2a.data.table import Table
from dn2a.errors import DN2AError, some

_NO_ANSWER = re.compile(
    r"[?¿？\ufffd ]+|.*\w ?\(?\?+\)?|#?n[/.]a\.?|#[a-z/0]+[!?]|nan|<na>|null|unlabell?ed"
    r"|todo|tbd|not sure|unsure|don'?t know|\{\"choices\".*"
)
# These name real classes too, so only a few of them among many other labels are doubted.
_MAYBE_NO_ANSWER = re.compile(r"na|none|skip|unclear|[-–—_./]+")
_KEYBOARD = "qwertyuiop asdfghjkl zxcvbnm"
_LONGEST_COMPARED = 60


def checked_labels(table: Table, meant: Collection[str] = ()) -> Table:
    """The table to fit on. Stops at a likely slip, unless its name is among those `meant`."""
    kept = {without_point(plain_name(name)) for name in meant}
    doubts = {
        name: reason
        for name, (reason, *alike) in likely_slips(table).items()
        if kept.isdisjoint(map(without_point, [name, *alike]))
    }
    if doubts:
        first = next(iter(doubts))
        raise DN2AError(
            f"likely slips in the labels: {described(table, doubts)}. Correct them or leave them "
            f'blank; for a class that is meant, pass --keep-class "{first}" (keep_class= in Python)'
        )
    for name in sorted(set(table.classes) - set(table.labels[table.splits == "train"])):
        warn(
            f"The class {name!r} is only in the val split ({_rows_of(table, name)}), so the model "
            "cannot learn it. Move some of its images to train."
        )
    forms = {name: as_class(name) for name in {"", *table.classes}}
    return replace(table, labels=np.array([forms[name] for name in table.labels], object))


def described(table: Table, doubts: dict[str, str]) -> str:
    shown = [f"{n!r} ({_rows_of(table, n)}) {reason}" for n, reason in list(doubts.items())[:8]]
    return "; ".join(shown) + f"; and {len(doubts) - len(shown):,} more" * (len(doubts) > 8)


def _rows_of(table: Table, name: str) -> str:
    return some(table.places[table.labels == name], 3)


def likely_slips(table: Table) -> dict[str, tuple[str, ...]]:
    """For each doubtful class the reason, followed by the class that it resembles, if any."""
    counts = Counter(table.labels[table.labelled])
    typical = np.median(list(counts.values())) if counts else 0
    found: dict[str, tuple[str, ...]] = {}
    for name, count in counts.items():
        if as_class(name) != name:
            found[name] = (
                f"is an answer of predict, so as a class it would be {as_class(name)!r}",
            )
        elif (
            _NO_ANSWER.fullmatch(name.casefold())
            or (_MAYBE_NO_ANSWER.fullmatch(name.casefold()) and _is_rare(count, typical))
            or (without_point(name) == "-1" and _is_lone_negative(counts))
        ):
            found[name] = ("seems to stand for no label",)

    domains = defaultdict(set)
    for name, domain in set(zip(table.labels, table.domains, strict=True)):
        domains[name].add(domain)
    for name, other in _close_pairs(counts):
        few, many, ours, theirs = counts[name], counts[other], _bare(name), _bare(other)
        apart = domains[name].isdisjoint(domains[other])
        if (
            ours == theirs
            or (_is_plural(ours, theirs) and (apart or few == 1 or few < min(many, 4 + many / 20)))
            or (
                (few == 1 < many or _is_rare(few, many))
                and _is_typo(name.casefold(), other.casefold())
            )
        ):
            found.setdefault(name, (f"resembles {other!r}, which has {many:,}", other))
    return found


def _is_rare(count: int, beside: float) -> bool:
    return count <= min(beside / 3, max(2, beside / 50))


def _is_lone_negative(names: Collection[str]) -> bool:
    """-1 is a class beside 1 alone, or on a scale with other negative numbers."""
    others = {without_point(name) for name in names} - {"-1"}
    return not (others <= {"1", "+1"} or any(re.match(r"-\d", name) for name in others))


def _bare(name: str) -> str:
    """Without what people add or drop unawares: separators, markup, a last stop, leading zeros."""
    name = unicodedata.normalize("NFKC", name).casefold()
    name = re.sub(r"</?[a-z]+>|&nbsp;|\*\*|\x1b\[\d*m", "", name) or name
    if name.isascii() and name.isdecimal():
        return name.lstrip("0") or "0"
    name = re.sub(r"(?<=[^\W\d_])[ _-]+(?=[^\W_])|(?<=\d)[ _-]+(?=[^\W\d_])", "", name)
    return name.strip("\"'`").rstrip(".,;") or name


def _unaccented(name: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", name))


def _singulars(name: str) -> set[str]:
    endings = (("s", ""), ("es", ""), ("ies", "y"))
    forms = {name.removesuffix(end) + stem for end, stem in endings if name.endswith(end)}
    return {form for form in forms if len(form) > 2}


def _is_plural(one: str, other: str) -> bool:
    return one in _singulars(other) or other in _singulars(one)


def _close_pairs(counts: Counter[str]) -> Iterator[tuple[str, str]]:
    """Names within about one edit, the rarer first, without comparing all with all."""
    seen: dict[str, list[str]] = defaultdict(list)
    for name, _ in counts.most_common():
        bare = _unaccented(_bare(name))
        letters = [n for n, letter in enumerate(bare[:_LONGEST_COMPARED]) if letter.isalpha()]
        keys = {bare, *_singulars(bare), *(bare[:n] + bare[n + 1 :] for n in letters)}
        # The most frequent come first, and a slip is made of one of those.
        for other in dict.fromkeys(other for key in sorted(keys) for other in seen[key][:10]):
            yield name, other
        for key in keys:
            seen[key].append(name)


def _is_typo(one: str, other: str) -> bool:
    """One slip of a finger: not `cat` and `car`, `horse` and `house`, `type a` and `type b`."""
    words = [re.findall(r"[^\W\d_]+|.", name) for name in (one, other)]
    changed = [pair for pair in zip(*words, strict=False) if pair[0] != pair[1]]
    if len(words[0]) != len(words[1]) or len(changed) != 1:
        return False
    short, long = sorted(changed[0], key=len)
    if len(long) < 3 or re.fullmatch("[ivx]+[abc]?", long):  # a letter, or a Roman numeral
        return False
    short, long = sorted(map(_unaccented, (short, long)), key=len)
    if short == long:
        return True
    at = next((n for n, letter in enumerate(short) if letter != long[n]), len(short))
    if len(short) < len(long):
        is_doubled = at > 0 and long[at] == long[at - 1]
        return short[at:] == long[at + 1 :] and (is_doubled or (at > 0 and len(long) > 4))
    if short[at + 1 :] == long[at + 1 :]:
        keys = short[at] + long[at]
        is_near = keys in _KEYBOARD or keys[::-1] in _KEYBOARD or set(keys) <= set("aeiouy")
        return at > 0 and (len(long) > 7 or (len(long) > 4 and is_near))
    return short[at : at + 2] == long[at : at + 2][::-1] and short[at + 2 :] == long[at + 2 :]
