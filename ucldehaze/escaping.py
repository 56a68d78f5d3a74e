"""Escaping of users' text for terminals and spreadsheets."""


def escape_control_characters(text: str) -> str:
    """Escape what is not printable, so that a file name cannot break a line or control the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def escape_csv_formula(name: str) -> str:
    """Prefix `./` to a path that a spreadsheet would evaluate as a formula. It still names the same file."""
    return escape_control_characters(f"./{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name)
