from pyscalar._display.table import html_note, html_table, html_view, printable, text_table


def test_columns_line_up():
    rows = [("a", 1, "x"), ("模型", 1000, "")]
    assert text_table(("name", "size", "note"), rows, "<>", indent=" ").splitlines() == [
        " name  size  note",
        " a        1  x",
        " 模型  1000",
    ]
    assert text_table((), [("a", "b")]) == "a  b" and text_table((), []) == ""


def test_control_characters_are_spelled_out():
    assert printable("a\x1b[2J\n\u202eb\ud800é") == r"a\x1b[2J\n\u202eb\ud800é"
    assert text_table(["\r"], [["\x07"]]) == "\\r\n\\x07"


def test_markup_stays_text():
    name = '<img src=x onerror="f()">$x$\0'
    page = html_view(name, html_table([name], [[name]]), html_note(name))
    assert "<img" not in page and "$x$" not in page and "\0" not in page
    assert page.count("&lt;img src=x onerror=&quot;f()&quot;&gt;") == 4
