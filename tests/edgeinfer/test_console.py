from edgeinfer._console import TerminalProgress, print_error, print_table, print_text


def test_foreign_text_cannot_steer_the_terminal(capsys):
    hostile = "[bold]a[/]\x1b]0;title\x07\r:smile:\u202e\udcff"
    shown = r"[bold]a[/]\x1b]0;title\x07\r:smile:\u202e\xff"
    print_text(hostile)
    print_error(hostile)
    with TerminalProgress().step(hostile):
        pass
    assert capsys.readouterr() == (f"{shown}\n", f"error: {shown}\n{shown}...\n")


def test_a_table_has_one_aligned_line_for_each_row(capsys):
    print_table(("Name", "ms"), [("猫", 1.5), ("a\nb" + "c" * 99, 12.25)], right=("ms",))
    assert capsys.readouterr().out.splitlines() == [
        "Name" + " " * 104 + "ms",
        "猫" + " " * 105 + "1.5",
        r"a\nb" + "c" * 99 + "  12.25",
    ]
