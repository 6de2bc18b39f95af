from pathlib import Path

import pytest

from director.templates import erb
from tests.support.rendering import SECRET


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("p('port')", "8080"),
        ("p('debug', true)", "false"),
        ("p('tls.ciphers').join", "ba"),
        ("p('banner', 'hi')", "hi"),
        ("p('port.deeper', nil).inspect", "nil"),
        ("p(['banner', 'port'])", "8080"),
        ("p(%w[banner nope], 1)", "1"),
        (
            "[name, index, spec.name, spec.deployment, spec.ip, spec.az.inspect].join(' ')",
            "front 0 front shop 127.0.0.2 nil",
        ),
        (
            "[properties.tls.method, spec.properties.tls.method, raw_properties['port'], properties.nope].join",
            "autoauto8080",
        ),
        ("spec.networks.methods(false).map { |name| spec.networks.send(name).ip }.first", "127.0.0.2"),
        ("spec.networks.to_h.values.first.respond_to?(:ip)", "true"),
        ("spec.networks.marshal_dump.keys.inspect", '[:"my-net"]'),
        ("spec.wait_handles['dns-ready'].url", "http://127.0.0.1/w"),
        ("spec.wait_handles['dns-ready'].curl_cli", "curl -X POST"),
        ("[link('db').p('port'), link('db').p('nope', 1), link('db').properties['port']].join(' ')", "5432 1 5432"),
        ("link('db').address(azs: ['z1'])", "db.internal"),
        (
            "link('db').instances.first.then { |i| [i.name, i.id, i.index, i.az, i.bootstrap].join(' ') }",
            "db d1 1 z2 false",
        ),
        ("link('db').instances.map { |i| i.p('rank', 0) }.join", "01"),
        ("p('tls').to_json", '{"ciphers":["b","a"],"method":"auto","keys":2}'),
        ("p('tls.ciphers').to_yaml", "---\n- b\n- a\n"),
        ("IPAddr.new('127.0.0.0/8').include?(spec.ip)", "true"),
        ("[Pathname('/a/b').basename, Socket::AF_INET, TCPSocket.superclass].join(' ')", "b 2 IPSocket"),
        ("['a b'.shellescape, Base64.strict_encode64('a'), [1, 1].to_set.size].join(' ')", "a\\ b YQ== 1"),
        ("[Digest::MD5.hexdigest('').size, SecureRandom.hex(2).size, URI('x://h:1').port].join(' ')", "32 4 1"),
        ("[' '.blank?, nil.blank?, 0.present?, [].presence.inspect].join(' ')", "true true true nil"),
        ("Gem::Version.new('1.10') > Gem::Version.new('1.9')", "true"),
    ],
)
def test_helpers_and_libraries_are_those_of_bosh(bench, expression, expected):
    assert bench.texts("a.erb", f"<%= {expression} %>") == [expected]


@pytest.mark.parametrize(
    "first_use",
    [
        "YAML.load('1')",
        "Psych::VERSION",
        "require 'psych'",
        "require 'psych/parser'",
        "URI::HTTP",
        "require 'uri/http'",
    ],
)
def test_a_library_is_whole_whatever_first_loads_it(bench, first_use):
    source = f"<% {first_use} %><%= URI('http://h').port.to_yaml(line_width: -1)[0, 6] %> <%= YAML.load('a') %>"
    assert bench.texts("a.erb", source) == ["--- 80 a"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("<% if_p('port', 'debug') do |a, b| %><%= a %> <%= b %><% end.else do %>no<% end %>", "8080 false"),
        ("<% if_p('tls.ciphers') do |all| %><%= all.size %><% end %>", "2"),
        ("<% if_p('port', 'banner') do %>yes<% end.else do %>no<% end %>", "no"),
        ("<% if_p('banner') do %>1<% end.else_if_p('port') do |x| %><%= x %><% end.else do %>3<% end %>", "8080"),
        ("<% if_p('port') do %>1<% end.else_if_p('port') do %>2<% end.else_if_link('db') do %>3<% end %>", "1"),
        ("<% if_link('x') do %>1<% end.else_if_link('db') do |db| %><%= db.p('port') %><% end %>", "5432"),
        ("<% if_link('x') do %>1<% end.else_if_p('banner') do %>2<% end.else do %>3<% end %>", "3"),
        ("<% link('db').if_p('x') do %>1<% end.else_if_p('port') do |x| %><%= x %><% end %>", "5432"),
        ("  <%- 2.times do -%>\nline\n  <%- end -%>\n<%# note %><%% é\r\n", "line\nline\n<% é\r\n"),
    ],
)
def test_conditionals_chain_and_dashes_trim(bench, source, expected):
    assert bench.texts("a.erb", source) == [expected]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("p('tls.ciphers') << 'c'; p('tls.ciphers').join", "bac"),
        ("p('tls')['keys'] += 1", "3"),
        ("p('tls.method') << '!'", "auto!"),
        ("properties.port += 1", "8081"),
        ("spec.properties.tls.keys += 1", "3"),
        ("spec.deployment << '!'", "shop!"),
        ("spec.name += '!'; spec.name", "front!"),
        ("link('db').instances.shift.id", "d1"),
        ("link('db').instances.first.address << ':80'", "127.0.1.1:80"),
        ("link('db').properties.delete('port')", "5432"),
        ("(p('tls.ciphers').pop rescue 'frozen')", "a"),
        ("@count = @count.to_i + 1", "1"),
        ("seen = respond_to?(:mine); def mine; p('port'); end; [seen, mine].join", "false8080"),
        ("LIST ||= []; def add; LIST << 1; end; add.size", "1"),
        ("class Link; @@n ||= 0; def bump; @@n += 1; end; end; Link.new.bump", "1"),
        ("module Tool; def self.go; @n = @n.to_i + 1; end; end; Tool.go", "1"),
        ("was = p('port'); def p(*); 1; end; was + p('port')", "8081"),
        ("puts 'x'; STDOUT.write('{'); warn 'x' * 200_000; system('echo x'); $stdin.read.size", "0"),
    ],
)
def test_what_a_template_does_reaches_no_other_render(bench, code, expected):
    witness = "<%= [p('tls'), properties.port, spec.name, link('db').instances.size, defined?(LIST), @count].to_json %>"
    untouched = '[{"ciphers":["b","a"],"method":"auto","keys":2},8080,"front",2,null,null]'
    rendered = bench.files({"a.erb": f"<%= {code} %>", "b.erb": witness}, instances=3)
    assert rendered == [{"a": expected, "b": untouched, "monit": ""}] * 3


def test_a_field_may_have_the_name_of_a_ruby_method(bench):
    source = "<%= %w[test class].map { |name| spec.job.send(name) }.join %>"
    assert bench.texts("a.erb", source, job={"test": 1, "class": 2}) == ["12"]


def test_each_instance_is_rendered_for_itself(bench):
    assert len(set(bench.texts("a.erb", "<%= SecureRandom.hex %>", instances=5))) == 5


def test_one_ruby_serves_all_jobs_and_ends_with_the_renderer(bench):
    [first], [second] = (bench.texts(name, "<%= Process.pid %>") for name in ("a.erb", "b.erb"))
    bench.renderer.__exit__()
    assert first == second
    assert not Path(f"/proc/{first}").exists()


def test_a_reply_in_several_parts_keeps_its_order(bench):
    assert bench.texts("a.erb", "<% sleep 0.03 %><%= index % 3 %>", instances=5) == ["0", "1", "2", "0", "1"]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("p('banner')", "can't find property 'banner'"),
        ("p(['prot', 'a.b'])", "can't find property 'prot' or 'a.b'"),
        ("p('prot')", "did you mean 'port'"),
        ("link('cache')", "can't find link 'cache'"),
        ("link('db').p('user')", "can't find property 'user' of link 'db'"),
        ("link('peers').address", "link 'peers' has no address"),
        ("raise 'port must be odd' if index == 1", "line 2: port must be odd"),
        ("1 +* 2", "syntax error"),
        ("exit", "SystemExit"),
        ("abort p('password')", "SystemExit"),
        ("throw :out", "UncaughtThrowError"),
        ("def deep; deep; end; deep", "SystemStackError"),
        ("class Mine < Exception; end; raise Mine", "line 2: Mine"),
        ("require 'no_such_library'", "LoadError"),
        ("'x'.freeze << 'y'", "FrozenError"),
        ("raise \"too short: #{p('password')}\"", "too short"),
        ("p('password').nope", "'nope' is undefined"),
        ("nope", "'nope' is undefined"),
        ("Integer(p('password'))", "ArgumentError"),
        ("JSON.parse(link('db').p('admin.password'))", "JSON::ParserError"),
        ("{}.fetch(p('password'))", "KeyError"),
        ("p(\"tls.#{p('password')}\")", "can't find property 'tls.*'"),
        ("link(p('password'))", "can't find link '*'"),
        ("send(p('password'))", "'*' is undefined"),
        ("eval(p('password') + ' )')", "SyntaxError"),
    ],
)
def test_a_failure_is_one_problem_with_its_line_and_no_secret(bench, code, cause):
    error = bench.error({"a.erb": f"first\n<% {code} %>\nlast\n"}, instances=3)
    assert (error.code, len(error.problems)) == (100, 1)
    assert "job 'web' in instance group 'front': template 'a.erb', line 2: " in str(error)
    assert cause in str(error)
    assert SECRET not in str(error)


@pytest.mark.parametrize("source", ["<% if true %>", "<% } %>", "<% return %>", b"<% \xff( %>"])
def test_broken_source_fails_only_its_own_template(bench, source):
    [problem] = bench.error({"a.erb": source, "b.erb": "<%= 1 %>"}).problems
    assert "template 'a.erb'" in problem.cause


def test_a_ruby_that_dies_is_reported_and_replaced(bench):
    assert "Ruby died while rendering the templates of job 'web'" in str(bench.error({"a.erb": "<% exit! %>"}))
    assert bench.texts("a.erb", "<%= 1 %>") == ["1"]


def test_a_ruby_that_hangs_is_stopped(bench, monkeypatch):
    monkeypatch.setattr(erb, "LONGEST_SILENCE_SECONDS", 0.2)
    assert "Ruby was stopped after 0.2 seconds" in str(bench.error({"a.erb": "<% sleep %>"}))


def test_a_missing_ruby_comes_with_the_fix(bench_without_ruby):
    error = bench_without_ruby.error({"a.erb": "<%= 1 %>"})
    assert error.name == "MissingProgram"
    assert "install Ruby" in str(error)


def test_a_ruby_that_cannot_start_says_why(bench_without_ruby, tmp_path):
    (tmp_path / "ruby").write_text("#!/bin/sh\necho 'no version selected' >&2\nexit 1\n")
    (tmp_path / "ruby").chmod(0o755)
    error = bench_without_ruby.error({"a.erb": "<%= 1 %>"}, instances=2000)
    assert "Ruby failed to start" in str(error)
    assert "no version selected" in str(error)


@pytest.mark.parametrize(
    "listing",
    [
        "<%= link('db').instances.map(&:id).join(' ') %>",
        "<% if_link('db') do |db| %><% ids = [] %><% db.instances.each_with_index { |it, n| ids[n] = it.id } -%>\n"
        '<%= "#{ids.first} #{ids.last}" unless ids.empty? %><% end.else do %>none<% end %>',
    ],
)
def test_a_template_that_lists_a_link_and_reads_nothing_of_its_instance_is_rendered_once(bench, listing):
    counter = "$counter ||= Module.new { def instances; $reads += 1; super; end }"
    bench.files({"a.erb": f"<% $reads = 0; ::Rendering::Link.prepend({counter}) %>"})
    files = bench.files({"a.erb": listing, "b.erb": "<%= index %> <%= $reads %>"}, instances=50)
    assert [(each["a"], each["b"]) for each in files] == [("d1 d0", f"{index} 1") for index in range(50)]


@pytest.mark.parametrize(
    "expression",
    [
        "index == 40",
        "spec.ip.end_with?('.40')",
        "(spec.index rescue 0) == 40",
        "if_p('port') { break index == 40 }",
        "($seen = $seen.to_i + 1) == 40",
        "link('db').instances.sample.id",
        "SecureRandom.random_number(2)",
        "rand(2)",
        "Time.now.nsec",
        "object_id",
        "spec.to_h[:index]",
        "binding.receiver.index",
        "Hash === instance_variable_get(:@__instance) && index",
        "Hash === @__instance && index",
        "(source = SecureRandom).hex[0] == 'a' || source.hex[0] < '4'",
        "''.class.instance_exec { @renders = @renders.to_i + 1 } == 40",
        "(Enumerator === (all = [0].lazy.map { index }) && all.next rescue 0)",
        "[0].each do seen = index; ensure break seen end",
        "[[]].map(&:object_id)",
        "%i[object_id].map { |name| [[]].map(&name) }",
        "[0].map { |_, number = rand(2)| number }",
        "[0].map { |rand| rand } && rand(2)",
    ],
)
def test_a_template_whose_text_can_differ_is_rendered_for_each_instance(bench, expression):
    assert len(set(bench.texts("a.erb", f"<% link('db').instances %><%= {expression} %>", instances=50))) > 1


def test_a_large_group_gets_the_error_that_a_small_one_does(bench):
    errors = [bench.error({"a.erb": "\n<%= p('instances') %>"}, instances=size).problems[0].cause for size in (2, 50)]
    assert errors[0] == errors[1]
