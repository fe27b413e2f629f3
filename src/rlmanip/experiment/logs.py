"""Where a run's numbers go as it trains: TensorBoard, and Weights & Biases if asked."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboardX import SummaryWriter

from rlmanip.errors import import_extra
from rlmanip.experiment.flags import RunFlags


class Logs:
    def __init__(self, args: RunFlags, config: Mapping[str, Any], directory: Path, step: int):
        """Anything logged after `step`, by the run that this one resumes, is dropped."""
        self._wandb = None
        if args.track:
            self._wandb = import_extra("wandb", "track").init(
                project=args.wandb_project_name,
                entity=args.wandb_entity,
                name=directory.name,
                dir=directory,
                config=dict(config),
                save_code=True,
            )
            self._wandb.define_metric("*", step_metric="global_step")
        self._writer = SummaryWriter(str(directory), purge_step=step + 1 if args.resume else None)
        rows = "\n".join(f"|{name}|{value}|" for name, value in config.items())
        self._writer.add_text("hyperparameters", f"|param|value|\n|-|-|\n{rows}")

    def scalars(self, step: int, values: Mapping[str, Any]) -> None:
        numbers = {tag: v.item() if hasattr(v, "item") else v for tag, v in values.items()}
        for tag, number in numbers.items():
            self._writer.add_scalar(tag, number, step)
        if self._wandb:
            self._wandb.log({"global_step": step, **numbers})

    def returns(self, returns: Any) -> None:
        """The last evaluation's returns, indexed by episode as in CleanRL."""
        for episode, value in enumerate(returns):
            self._writer.add_scalar("eval/episodic_return", value, episode)

    def video(self, step: int, path: Path) -> None:
        if self._wandb:
            video = import_extra("wandb", "track").Video(str(path), format="mp4")
            self._wandb.log({"global_step": step, "videos": video})

    def close(self, failed: bool) -> None:
        self._writer.close()
        if self._wandb:
            self._wandb.finish(exit_code=int(failed))
