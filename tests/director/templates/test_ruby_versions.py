def test_a_syntax_error_says_what_the_parser_expected(bench):
    assert "syntax error, unexpected" in str(bench.error({"a.erb": "<% x = [1, 2) %>"}))


def test_big_decimals_need_no_require(bench):
    assert bench.texts("a.erb", "<%= (BigDecimal('1.5') * BigDecimal(2)).to_s('F') %>") == ["3.0"]
