"""The methods of `Director` that keep configs, settings and teams."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from director.api.base import MethodGroup, as_sequence
from director.credentials.sources import Sources
from director.pipeline.configs import CLOUD, DEFAULT, configs_in_force

if TYPE_CHECKING:
    from director.operations.configs import ConfigUpdate
    from director.operations.settings import SettingsUpdate
    from models.configs import Config
    from planners.manifests.loading import Document
    from planners.views.fleet import ConfigDiff


class ConfigMethods(MethodGroup):
    def update_cloud_config(
        self, config: Document, *, name: str = DEFAULT, sources: Sources | None = None
    ) -> ConfigUpdate:
        return self.update_config(CLOUD, config, name=name, sources=sources)

    def update_config(
        self,
        type: str,
        config: Document,
        *,
        name: str = DEFAULT,
        sources: Sources | None = None,
        confirm: Callable[[ConfigDiff], object] | None = None,
        redact: bool = True,
    ) -> ConfigUpdate:
        """Stores a config whose `type` is "cloud", "runtime", "cpi", "resurrection" or "rules".

        `confirm` is given its diff first, and may raise to stop it.
        """
        from director.operations import configs

        return configs.update_config(
            self._workspace, self._operator, type, name, config, sources or Sources(), confirm=confirm, redact=redact
        )

    def config(self, type: str, name: str = DEFAULT) -> Config:
        from director.operations import configs

        return configs.get_config(self._workspace, type, name)

    def configs(self) -> list[Config]:
        """Lists the configs in force."""
        return configs_in_force(self._workspace)

    def delete_config(self, type: str, name: str = DEFAULT) -> None:
        from director.operations import configs

        configs.delete_config(self._workspace, self._operator, type, name)

    def settings(self, *, redact: bool = True) -> dict[str, Any]:
        """Returns all the director's settings, as a document that `update_settings` takes."""
        from director.operations import settings

        return settings.settings(self._workspace, redact)

    def update_settings(
        self,
        settings: Document,
        *,
        sources: Sources | None = None,
        confirm: Callable[[SettingsUpdate], object] = lambda update: None,
    ) -> SettingsUpdate:
        """Replaces the director's settings. `confirm` may raise to stop it."""
        from director.operations.settings import update_settings

        return update_settings(self._workspace, self._operator, settings, sources or Sources(), confirm)

    def set_teams(self, deployment: str, teams: str | Sequence[str]) -> None:
        """Replaces the teams that own a deployment and those nested in it."""
        from director.operations.teams import set_teams

        set_teams(self._workspace, self._operator, deployment, as_sequence(teams))
