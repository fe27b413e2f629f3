"""The Hugging Face Hub and Weights & Biases, as mocks."""

import json
from unittest import mock

import huggingface_hub
import pytest
import wandb
from huggingface_hub.utils import validate_repo_id

from helpers import run_script
from rlmanip.training.run import Run

BRIEF = "--env-id", "Taxi-v4", "--total-timesteps", 512, "--eval-episodes", 2, "--evaluations", 1


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def create_repo(name, **_):
        validate_repo_id(name)
        return mock.Mock(repo_id=name)

    with (
        mock.patch.object(huggingface_hub, "create_repo", autospec=True) as create,
        mock.patch.object(huggingface_hub, "upload_folder", autospec=True) as upload,
    ):
        create.side_effect = create_repo
        yield create, upload


def test_each_run_gets_a_private_repository_of_its_own_with_only_its_results(hub):
    create, upload = hub
    for folder, name in (("a/seed-1", "lab"), ("b/seed-1", "lab"), ("c", "né -- ..x" * 20)):
        flags = "--upload-model", "--hf-entity", "lab", "--exp-name", name
        run_script("sarsa", *BRIEF, "--run-dir", folder, *flags)
    names = [call.args[0] for call in create.call_args_list]
    assert len(set(names)) == 3
    assert names[0].startswith("lab/Taxi-v4__lab__1__")
    assert all(call.kwargs["private"] for call in create.call_args_list)
    assert [call.kwargs["repo_id"] for call in upload.call_args_list] == names
    assert "policy.safetensors" in upload.call_args.kwargs["allow_patterns"]


def test_wrong_login_is_found_before_training(hub, tmp_path):
    hub[0].side_effect = OSError("401:\nno token")
    with pytest.raises(SystemExit, match="cannot make its repository: 401: no token"):
        run_script("sarsa", *BRIEF, "--upload-model")
    assert not list(tmp_path.iterdir())


def test_failed_upload_is_an_error_and_resuming_tries_it_again(hub, tmp_path):
    create, upload = hub
    upload.side_effect = [RuntimeError("503"), None]
    with pytest.raises(SystemExit, match="--resume tries again to upload it: 503"):
        run_script("sarsa", *BRIEF, "--upload-model", "--run-dir", "run")
    for _ in range(2):
        with pytest.raises(SystemExit) as stop:
            run_script("sarsa", "--resume", "--run-dir", "run")
        assert stop.value.code == 0
    assert upload.call_count == 2
    (name,) = {call.args[0] for call in create.call_args_list}
    assert json.loads((tmp_path / "run/result.json").read_text())["uploaded_to"] == name


def test_resumed_run_goes_on_in_its_own_tracked_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mock.patch.object(wandb, "init", autospec=True) as init:
        with (
            mock.patch.object(Run, "finish", side_effect=OSError("cut")),
            pytest.raises(SystemExit),
        ):
            run_script("sarsa", *BRIEF, "--track", "--run-dir", "a/seed-1")
        run_script("sarsa", "--resume", "--run-dir", "a/seed-1")
        run_script("sarsa", *BRIEF, "--track", "--run-dir", "b/seed-1")
    first, resumed, other = ((c.kwargs["id"], c.kwargs["name"]) for c in init.call_args_list)
    assert first == resumed
    assert not set(first) & set(other)
    assert init.call_args.kwargs["resume"] == "allow"
