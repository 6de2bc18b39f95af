import click

from director.cli.tables import aligned

HEADINGS = ["Deployment", "Instance", "IPs", "VM", "Stemcell", "Load", "Result"]
ROWS = [
    ["shop", f"web/{index}", "10.0.0.2", f"vm-{index}{'f' * 30}", "ubuntu-jammy/1.4", [0.5, 0.25], "long words " * 9]
    for index in range(2)
]


def test_a_table_that_is_too_wide_goes_on_below_and_breaks_no_word():
    text = click.unstyle(aligned(HEADINGS, ROWS, 80))
    assert max(map(len, text.splitlines())) <= 80
    assert set(text.split()) == set(click.unstyle(aligned(HEADINGS, ROWS)).split())
    for table in text.split("\n\n"):
        assert table.startswith("Deployment  Instance  ")
        assert "\nshop        web/1     " in table


def test_a_table_that_fits_or_is_piped_has_one_line_for_each_row():
    assert aligned(HEADINGS, ROWS, 500) == aligned(HEADINGS, ROWS)
    assert len(aligned(HEADINGS, ROWS).splitlines()) == 3
