import json
from pathlib import Path

import pytest

from ucldehaze.cli.evaluate import main


@pytest.fixture
def run_evaluation(run_main, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status, lines = run_main(main, "hazy", "--json", "scores.json", *arguments)
        run.table = run_main.stdout
        return (status, lines) if status else json.loads(Path("scores.json").read_text(), parse_constant=pytest.fail)

    return run
