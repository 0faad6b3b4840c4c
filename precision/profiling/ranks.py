"""One profile from those that the ranks of a NumPy script have taken."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from precision.profiling.findings import MOST_MAPS, Escape, Profile
from precision.profiling.ledger import Account


def merged_profile(profiles: Sequence[Profile], accounts: Sequence[Account]) -> Profile:
    """The ranks may have run different lines. The maps are those with the largest errors."""
    sites = list(dict.fromkeys(site for account in accounts for site in account.numbered_sites()))
    times = max((account.times for account in accounts), key=len)
    whole = reduce(Account.merged, (account.aligned(sites, times) for account in accounts))
    merged, calls = Profile.of(whole, profiles[0].has_shadows), Counter[Escape]()
    for rank, profile in enumerate(profiles):
        calls.update({replace(escape, calls=0): escape.calls for escape in profile.escapes})
        merged.maps += [replace(x, name=f"{x.name}, rank {rank}") for x in profile.maps]
        for note in profile.notes:
            is_everywhere = all(note in other.notes for other in profiles)
            merged.notes.append(note if is_everywhere else f"On rank {rank}: {note}")
    merged.escapes = [replace(escape, calls=count) for escape, count in calls.items()]
    merged.maps = sorted(merged.maps, key=lambda x: -x.errors.max())[:MOST_MAPS]
    merged.notes = list(dict.fromkeys(merged.notes))
    return merged
