"""The page "Change a baseline", followed as a reader would."""

import json
import re
from pathlib import Path

import onnx

import rlmanip
from helpers import ROOT, run_script
from rlmanip.cli import main

PAGE = (ROOT / "docs/change_a_baseline.md").read_text(encoding="utf-8")


def blocks(language):
    return [block.splitlines() for block in re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)]


def patched(script, diff):
    before = "".join(f"\n{line[1:]}" for line in diff if line[0] != "+") + "\n"
    after = "".join(f"\n{line[1:]}" for line in diff if line[0] != "-") + "\n"
    assert script.count(before) == 1, before
    return script.replace(before, after)


def run(commands):
    for program, *words in map(str.split, commands):
        if program == "python":
            run_script(Path(words[0]).resolve(), *words[1:])
        else:
            main(words)


def test_ppo_with_a_wrapper_and_an_lstm_learns_resumes_and_is_exported(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    copying, training = blocks("sh")
    run(copying)
    script = Path("my_ppo.py")
    for diff in blocks("diff"):
        script.write_text(patched(script.read_text(), diff))
    run(training)

    result = json.loads(Path("runs/lstm/result.json").read_text())
    assert result["steps"] >= 50_000
    assert result["args"]["effort_cost"] == 0.01
    assert result["success_rate"] > 0.98
    assert float(re.search(r"Success: ([\d.]+)%", capsys.readouterr().out)[1]) > 97
    assert rlmanip.load_policy("runs/lstm").has_memory
    assert [each.name for each in onnx.load("lstm.onnx").graph.output] == [
        "action",
        "next_memory_0",
    ]
