"""`rlmanip check`."""

import sys

from rlmanip.analysis.env_checks import audit
from rlmanip.training.env_kwargs import EnvKwargs, fit_to_env


def check(env_id: str, /, env_kwargs: EnvKwargs = {}) -> None:  # noqa: B006
    """Look for the usual mistakes in a goal env, a task or a robot of your own.

    Args:
        env_id: module:Id, to import the module that registers it
        env_kwargs: arguments for the env: key=value pairs, such as robot=module:Class, or
            one JSON object
    """
    verdicts = []
    for verdict, claim in audit(env_id, fit_to_env(env_id, env_kwargs)):
        print(f"{verdict:8}{claim}")
        verdicts.append(verdict)
    if "FAILED" in verdicts:
        sys.exit(1)
