import pytest

from planners.globs import Glob


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("**/*.go", {"app/main.go", "app/.hidden/tool.go"}),
        ("*", {"top", "link"}),
        ("/app/./{main}.{go,rb}", {"app/main.go"}),
        ("{,app}/top", {"top"}),
        ("[^t]*", {"link"}),
        ("link/*", set()),
        ("link/**", set()),
        ("{..,app}/outside", set()),
    ],
)
def test_a_pattern_finds_files_and_symlinks_below_the_root_and_follows_no_link(tmp_path, pattern, names):
    root = tmp_path / "root"
    (root / "app/.hidden").mkdir(parents=True)
    for name in ("top", "app/main.go", "app/.hidden/tool.go", "../outside"):
        (root / name).touch()
    (root / "link").symlink_to("app")

    assert set(Glob(pattern).find(root)) == names
