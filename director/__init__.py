"""The part of the project that acts: it applies plans to a cloud and its agents.

The names in `__all__` are the public API.
"""

from typing import TYPE_CHECKING

from planners.errors import DirectorError
from planners.lazy import on_first_use

__all__ = ["Director", "DirectorError", "Operator", "Options", "Sources", "import_heat", "render_offline"]

if TYPE_CHECKING:
    from director.api import Director
    from director.credentials.sources import Sources
    from director.operations.importing.import_heat import import_heat
    from director.operations.offline_rendering import render_offline
    from director.options import Operator, Options
else:
    __getattr__ = on_first_use(
        __name__,
        {
            "Director": "api",
            "Operator": "options",
            "Options": "options",
            "Sources": "credentials.sources",
            "import_heat": "operations.importing.import_heat",
            "render_offline": "operations.offline_rendering",
        },
    )
