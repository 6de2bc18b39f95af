import pytest

from tests.support.rendering import SECRET


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{{ p('port') }}\n", "8080\n"),
        ("{{ p('debug', true) }} {{ p('banner', 'hi') }} [{{ p('nope', none) }}]", "false hi []"),
        ("{{ p(['banner', 'tls.method']) }}", "auto"),
        ("{{ properties.tls.keys }} {{ spec.properties.port }}", "2 8080"),
        ("{{ name }} {{ index }} {{ spec.deployment }} {{ spec.networks['my-net'].ip }}", "front 0 shop 127.0.0.2"),
        ("{{ spec.wait_handles['dns-ready'].url }}", "http://127.0.0.1/w"),
        ("{{ spec.wait_handles['dns-ready'].curl_cli }}", "curl -X POST"),
        ("{% if if_p('debug') %}set{% endif %}{% if if_p('banner') %}!{% endif %}", "set"),
        ("{% for a, b in if_p('port', 'debug') %}{{ a }} {{ b }}{% endfor %}", "8080 false"),
        ("{% for banner in if_p('banner') %}{{ banner }}{% else %}none{% endfor %}", "none"),
        ("{% for db in if_link('db') %}{{ db.p('port') }}{% endfor %}{% if if_link('x') %}!{% endif %}", "5432"),
        ("{{ link('db').address }} {{ link('db').instances | join(',', 'id') }}", "db.internal d1,d0"),
        ("{% for i in link('db').instances %}{{ i.az }}:{{ i.p('rank', 0) }} {% endfor %}", "z2:0 :1 "),
        ("{{ p('tls.ciphers') | tojson }} {{ 'a b' | shellescape }} {{ '<&>' }}", '["b", "a"] \'a b\' <&>'),
        ("{{ p('tls.ciphers') | toyaml }}|{{ 'yes' | toyaml }}|{{ 1 | toyaml }}", '- b\n- a|"yes"|1'),
        ("{{ {'msg': 'Loading...'} | toyaml }} {{ 'Wait...' | toyaml }}", "msg: Loading... Wait..."),
        ("{{ ['1e3', '0o17', 'y'] | toyaml }}", '- "1e3"\n- "0o17"\n- "y"'),
        (r"{{ 'a\r\nb' | toyaml }} {{ 'c\n' | toyaml }}", r'"a\r\nb" "c\n"'),
        ("{{ 'a=' ~ p('debug') ~ none }} {{ [true, none, 1] | join(',') }}", "a=false true,,1"),
        ("{{ '%s %d%s' | format(true, true, none) }} {{ '%(a)s' % {'a': false} }} {{ 7 % 4 }}", "true 1 false 3"),
        ("{{ '{} {b}'.format(true, b=p('debug')) }} {{ '%s' % true }}{{ none | lower }}", "true false true"),
        ("{{ p('debug') | string }} {{ true | replace('e', 'E') }} {{ true | trim }}", "false truE true"),
        ("a\r\n{% if true -%}\n b\r\nc\n{#\r\n#}d\r\n{%- endif %}\re\r\n", "a\r\nb\r\nc\nd\re\r\n"),
        ("{% raw %}\r\n{{\n{% endraw %}{{ [1,\n2] | join }}\r\n", "\r\n{{\n12\r\n"),
    ],
)
def test_jinja_has_the_helpers_and_needs_no_ruby(bench_without_ruby, source, expected):
    assert bench_without_ruby.texts("a.j2", source) == [expected]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ p('banner') }}", "can't find property 'banner'"),
        ("{{ link('cache') }}", "can't find link 'cache'"),
        ("{{ link('db').p('user') }}", "can't find property 'user' of link 'db'"),
        ("{{ link('peers').address }}", "link 'peers' has no address"),
        ("{{ nope }}", "'nope' is undefined"),
        ("{{ [spec.nope] }}", "'nope' is undefined"),
        ("{{ spec.nope | toyaml }}", "'nope' is undefined"),
        ("{{ properties[p('password')] }}", "'*' is undefined"),
        ("{{ fail('port must be odd') }}", "line 2: port must be odd"),
        ("{{ fail('bad: ' ~ p('password')) }}", "bad: "),
        ("{{ [1].index(p('password')) }}", "ValueError"),
        ("{% if %}", "syntax error"),
        ("{{ 1 | nope }}", "No filter named 'nope'"),
        ("{{ p.__self__ }}", "the sandbox does not allow '__self__'"),
        ("{{ p('tls.ciphers').append(1) }}", "the sandbox does not allow 'append'"),
        ("{% include 'monit' %}", "TypeError"),
    ],
)
def test_a_failure_is_one_problem_with_its_line_and_no_secret(bench_without_ruby, source, cause):
    error = bench_without_ruby.error({"a.j2": f"first\n{source}\nlast\n"}, instances=3)
    assert (error.code, len(error.problems)) == (100, 1)
    assert "job 'web' in instance group 'front': template 'a.j2', line 2: " in str(error)
    assert cause in str(error)
    assert SECRET not in str(error)
