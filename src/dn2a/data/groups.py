"""Whether one group's name in two domains means one patient, or two who were numbered alike."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from dn2a._util.notices import notice, warn
from dn2a.data.names import without_point
from dn2a.data.table import Table
from dn2a.errors import some


def with_own_groups(table: Table) -> Table:
    """The table, with groups kept to their domains if their numbers start again in each."""
    table = replace(table, groups=np.array([*map(without_point, table.groups)], object))
    named = table[table.groups != ""]
    domains = defaultdict(set)
    for domain, group in set(zip(named.domains, named.groups, strict=True)):
        domains[group].add(domain)
    shared = sorted(group for group, own in domains.items() if len(own) > 1)
    if not shared:
        return table
    counted = all(group.isdecimal() for group in shared)
    starts_again = counted and any(re.fullmatch("0*[01]", g) for g in shared)
    if not (starts_again or _labels_tell_apart(named)):
        notice(
            f"The groups {some(shared, 3)} are in several domains, and count as one patient or "
            "slide each. If they are not, put the domain into their names."
        )
        return table
    warn(
        f"The groups {some(shared, 3)} start again in each domain, so they count as different "
        "ones. For a patient or slide that is in several domains, use a name such as slide-1."
    )
    pairs = zip(table.domains, table.groups, strict=True)
    return replace(table, groups=np.array([g and f"{d}\n{g}" for d, g in pairs], object))


def _labels_tell_apart(table: Table) -> bool:
    """Whether groups have one class each within a domain, and often another in the next."""
    table = table[table.labelled]
    cells = set(zip(table.groups, table.domains, table.labels, strict=True))
    within, across = {cell[:2] for cell in cells}, {cell[::2] for cell in cells}
    is_pure = len(cells) == len(within) <= len(table) / 2
    return is_pure and len(across) > 1.25 * len(set(table.groups))
