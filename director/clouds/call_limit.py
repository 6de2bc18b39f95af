"""The limit on calls to the cloud, which a run keeps and a plan's estimate allows for."""

from director.options import Options
from planners.domain.settings import Settings


def most_cloud_calls(options: Options, settings: Settings) -> int:
    """How many calls may be under way at once. The setting `max_threads` counts unless the option is given."""
    is_default = options.max_cloud_calls == Options().max_cloud_calls
    return settings.max_threads if settings.max_threads and is_default else options.max_cloud_calls
