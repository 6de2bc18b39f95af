from planners.domain.file_changes import FileAction, FileChange, FileDiff


def diffs_of(*pairs):
    texts = tuple(FileDiff((index,), *pair) for index, pair in enumerate(pairs))
    return FileChange("d", "web", "job", "file", FileAction.CHANGE, tuple(range(len(pairs))), texts).diffs


def test_lines_that_move_on_one_instance_only_are_a_diff_of_their_own():
    diffs = diffs_of(
        ("0\na\nb\nx\n", "0\na\nb\ny\n"), ("1\na\nb\nx\n", "1\nb\na\ny\n"), ("2\na\nb\nx\n", "2\na\nb\ny\n")
    )

    assert [diff.indexes for diff in diffs] == [(0, 2), (1,)]


def test_a_long_file_with_few_changes_has_a_short_diff_and_one_with_many_is_replaced_whole():
    old = [f"{number}\n" for number in range(20_000)]
    few, many = (["x" + line if n % step == 0 else line for n, line in enumerate(old)] for step in (10_000, 2))

    short, whole = (FileDiff((0,), "".join(old), "".join(new)).text for new in (few, many))

    assert (short.count("@@ -"), short.count("\n")) == (2, 15)
    assert whole.splitlines()[:2] == ["@@ -1,20000 +1,20000 @@", "-0"]
    assert whole.count("\n") == 40_001
