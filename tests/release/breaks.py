"""Every deliberate change to something that a release offered.

Each has its upgrade step in CHANGELOG.md. An entry gives the fact's new value, so the guard goes on
checking it, and an entry that is no longer true fails too.
"""

GONE = "(gone)"

# {(topic, subject): {fact: its value today}}, named as in the files under `offered/`.
BREAKS = {("json", "tune --dry-run"): {".request.search.sampler": GONE}}
