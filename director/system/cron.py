"""Works out the times of a cron schedule as BOSH writes one: with optional seconds, and an optional time zone."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError


def next_time(schedule: str, after: float) -> float:
    """Returns the first time of a schedule after another time. Raises `ValueError` if the schedule is faulty."""
    *fields, last = schedule.split() or [""]
    has_zone = len(fields) == 6 or (len(fields) == 5 and last[:1].isalpha() and (last in ("UTC", "GMT") or "/" in last))
    try:
        zone = ZoneInfo(last) if has_zone and last != "UTC" else UTC
        return next(
            CronSim(" ".join(fields) if has_zone else schedule, datetime.fromtimestamp(after, zone))
        ).timestamp()
    except CronSimError as error:
        raise ValueError(str(error).lower()) from None
    except (KeyError, OSError):
        raise ValueError(f"the time zone {last!r} is unknown") from None
    except StopIteration:
        raise ValueError("its time never comes") from None
