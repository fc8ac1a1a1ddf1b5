from tests.conformance.table import PAGE, operator_table


def test_the_operator_table_is_current():
    assert PAGE.read_text(encoding="utf-8") == operator_table(), "python -m tests.conformance.table"
