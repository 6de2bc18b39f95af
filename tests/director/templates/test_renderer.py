import io
import tarfile
import zlib

import pytest

from director.templates.archive import job_archive_bytes
from planners.errors import DirectorError
from tests.support.tarballs import files_in


@pytest.mark.parametrize(
    ("templates", "monit", "expected"),
    [
        ({"a.j2": ""}, "<%= p('port') %> {{ 1 }}", "8080 {{ 1 }}"),
        ({"a.j2": ""}, "{{ p('port') }}", "8080"),
        ({"a.erb": ""}, "{{ p('port') }}", "{{ p('port') }}"),
    ],
)
def test_monit_is_rendered_in_the_language_that_it_uses(bench, templates, monit, expected):
    assert bench.files(templates, monit=monit)[0]["monit"] == expected


def test_a_template_without_erb_tags_needs_no_ruby(bench_without_ruby):
    rendered = bench_without_ruby.files({"a.erb": "{{ x }} %>", "b.j2": "<%= {{ 1 }} %>"}, monit="check process")
    assert rendered == [{"a": "{{ x }} %>", "b": "<%= 1 %>", "monit": "check process"}]


def test_the_digest_depends_on_the_files_alone(bench):
    def digests(name, source):
        return bench.renderer([bench.request({name: source}, instances=3)])[0]

    even, odd, even_again = digests("a.erb", "<%= index % 2 %>")
    assert even == even_again != odd
    assert digests("a.j2", "{{ index % 2 }}") == [even, odd, even]
    assert digests("a.txt", "0")[0] == even != digests("b.txt", "0")[0]


def test_every_failing_template_of_every_group_is_reported(bench):
    templates = {"a.erb": "<%= p('x') %>", "b.j2": "{{ p('y') }}", "c.erb": "<%= 1 %>"}
    requests = [bench.request(templates, monit="<%= z %>", instances=4, name=group) for group in ("one", "one", "two")]
    with pytest.raises(DirectorError) as raised:
        bench.renderer(requests)
    assert [problem.cause.split(", line")[0] for problem in raised.value.problems] == [
        f"job 'web' in instance group {group!r}: template {name!r}"
        for group in ("one", "two")
        for name in ("a.erb", "b.j2", "monit")
    ]


def test_a_group_without_instances_renders_nothing(bench_without_ruby):
    assert bench_without_ruby.files({"a.erb": "<%= p('x') %>"}, instances=0) == []


@pytest.mark.parametrize(("name", "tag"), [("a.erb", b"<%= p('x') %>"), ("a.j2", b"{{ p('x') }}"), ("a", "é".encode())])
def test_bytes_that_are_not_utf8_reach_the_agent(bench, name, tag):
    [files] = bench.files({name: b"\xff\0" + tag + b"\xc3"}, properties={"x": "é"})
    assert files_in(job_archive_bytes({"web": files}))["web/a"] == b"\xff\0\xc3\xa9\xc3"


def test_the_archive_has_each_jobs_files_and_a_links_file():
    long_path = "config/" + "é" * 100
    data = job_archive_bytes({"web": {"bin/run": "x" * 512, long_path: "y"}, "db": {".bosh/links.json": "[1]"}})

    assert files_in(data) == {
        "db/.bosh/links.json": b"[1]",
        "web/.bosh/links.json": b"[]\n",
        "web/bin/run": b"x" * 512,
        f"web/{long_path}": b"y",
    }
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:gz") as tar:
        assert tar.getmember("web/bin/run").mode == 0o755


@pytest.mark.parametrize("jobs", [{}, {"web": {"empty": "", "long": "".join(map(str, range(50_000)))}}])
def test_the_archive_is_one_whole_gzip_stream(jobs):
    stream = zlib.decompressobj(16 + zlib.MAX_WBITS)
    tar = stream.decompress(job_archive_bytes(jobs))
    assert (stream.eof, stream.unused_data, tar[-1024:]) == (True, b"", bytes(1024))


def test_the_archive_does_not_depend_on_order_or_time():
    data = job_archive_bytes({"a": {"x": "1", "y": "2"}, "b": {}})
    assert data == job_archive_bytes({"b": {}, "a": {"y": "2", "x": "1"}})
    assert data[4:8] == bytes(4)
