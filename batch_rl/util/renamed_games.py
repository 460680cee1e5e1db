"""Games that go by another name than gin files and stored runs may have."""

# pgx's Seaquest is not MinAtar's: bullets that leave the screen keep their slots, and later ones
# freeze. Its scores must not pass for MinAtar's.
_NEW_NAMES = {f"MinAtar/Seaquest-{v}": f"pgx/Seaquest-{v}" for v in ("v0", "v1")}


def current_name(name: str) -> str:
    return _NEW_NAMES.get(name, name)
