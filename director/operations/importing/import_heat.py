"""Writes the files that a HOT template is translated into. It needs no state."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from director.system.files import remove
from planners.codes import Code
from planners.documents.text import read_bytes
from planners.errors import DirectorError
from planners.frozen import frozen, replace
from planners.heat import Translation, translate
from planners.offline import plan_deploy


@frozen
class HeatImport:
    """What `import_heat` has written."""

    manifest: str
    cloud_config: str
    variables: tuple[str, ...]
    """The variables that a deploy must be given, such as the hidden parameters."""
    left_out: tuple[str, ...]
    warnings: tuple[str, ...]


def import_heat(
    template: str | Path,
    *,
    name: str,
    out: str | Path,
    env_files: Sequence[str | Path] = (),
    parameters: Mapping[str, Any] | None = None,
    leave_out: Sequence[str] = (),
) -> HeatImport:
    """Translates a template into the new or empty folder `out`. After a failure, nothing has been written."""
    out = Path(out)
    if (out.exists() or out.is_symlink()) and (not out.is_dir() or any(out.iterdir())):
        cause = f"{out} is not an empty folder, and an import overwrites nothing"
        raise DirectorError(Code.OperationFailed, cause, "name a new folder with --out")
    translation = translate(str(template), name, read_bytes, list(map(str, env_files)), parameters, leave_out)
    _check_plan(translation)
    try:
        _write(translation.files, out)
    except OSError as error:
        cause = f"{out} cannot be written: {error.strerror}"
        raise DirectorError(Code.FileUnreadable, cause, "name another folder with --out") from None
    manifest, cloud_config = str(out / "manifest.yml"), str(out / "cloud-config.yml")
    return HeatImport(manifest, cloud_config, translation.variables, translation.left_out, translation.warnings)


def _check_plan(translation: Translation) -> None:
    """Refuses what only a plan finds, such as an address that two servers have, or a pool that is too small."""
    cloud_config = translation.files["cloud-config.yml"]
    stand_ins = {name: name for name in translation.variables if f"(({name}))" in cloud_config}
    try:
        plan_deploy(translation.files["manifest.yml"], cloud_config=cloud_config, variables=stand_ins)
    except DirectorError as error:  # Its lines are those of files that are never written.
        unplaced = DirectorError.of(replace(problem, at=None) for problem in error.problems)
        raise unplaced.about("the imported deployment could not be planned") from None


def _write(files: Mapping[str, str], out: Path) -> None:
    new_folder = next((folder for folder in reversed([out, *out.parents]) if not folder.exists()), None)
    try:
        for name, text in files.items():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).write_bytes(text.encode(errors="surrogateescape"))
    except BaseException:
        for path in [new_folder] if new_folder else {out / Path(name).parts[0] for name in files}:
            if path.exists():
                remove(path)
        raise
