"""Tells a day that can have photos from one that lies in the future."""

from datetime import UTC, datetime, timedelta

# The source's time zone is often not configured, so a day counts once it has begun anywhere on Earth.
EARLIEST_ZONE = timedelta(hours=14)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def latest_day(moment: str | None = None) -> str:
    """The latest day that had begun at `moment`, and has begun by now."""
    return (datetime.fromisoformat(min(moment or now(), now())) + EARLIEST_ZONE).date().isoformat()
