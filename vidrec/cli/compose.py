"""From overrides to one job, or a sweep of them, through Hydra."""

import os
import re
import sys
from collections.abc import Sequence
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vidrec.cli.arguments import Arguments, parse_arguments, quote
from vidrec.errors import InputError, unknown
from vidrec.jobs.dispatch import find_job, job_name
from vidrec.jobs.folder import AlreadyDoneError, flatten, visible_names

_CHOICES = {  # the groups that each command's help lists
    "train": (
        *("experiment", "data", "backbone", "pooling", "fusion"),
        *("descriptor", "encoder", "proposals", "reader", "logger"),
    ),
    "eval": ("experiment", "data", "flow", "backbone", "proposals"),
    "predict": ("experiment", "flow", "camera", "backbone", "proposals", "magnifier", "filter"),
}
_SWEEP_RECORD = "multirun.yaml"  # Hydra's
_HELP = "vidrec {} [-m] [--config FILE] [--config-dir DIR] key=value ...\n\n{}\n$CONFIG"


def config_folder() -> Path:
    package = Path(__file__).resolve().parents[1]
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def compose_and_run(command: str, typed: Sequence[str]) -> None:
    arguments = parse_arguments(typed)
    for group in chain(*_CHOICES.values()):
        if f"{group}=null" in arguments.overrides:
            raise unknown(group, "null", _options(group, arguments))
    out = arguments.out or Path("runs", f"{datetime.now():%Y-%m-%d_%H-%M-%S-%f}"[:-3]).absolute()
    if arguments.sweeps:
        _check_sweep_folder(out, arguments)
    choices = "".join(f"{g}={'|'.join(_options(g, arguments))}\n" for g in _CHOICES[command])
    plumbing = [
        "hydra.run.dir=.",
        "hydra.output_subdir=null",
        "hydra.job.chdir=false",
        f"hydra.sweep.dir={quote(out)}",
        f"hydra.help.template={quote(_HELP.format(command, choices))}",
        "hydra/job_logging=none",
        "hydra/hydra_logging=none",
    ]
    primary = arguments.config or config_folder() / f"{command}.yaml"
    job = _Job(command, out)
    entry = hydra.main(str(primary.parent), primary.stem, version_base="1.3")(job.run)
    argv = [f"vidrec {command}", *arguments.flags, *plumbing, *arguments.overrides]
    # HYDRA_FULL_ERROR makes Hydra raise errors in place of printing their stack.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    if command != "train":  # torch's idle threads would spin on cores that the decoder needs
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    typed_argv, sys.argv = sys.argv, argv
    try:
        entry()
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise _explain(error, command, primary, arguments) from None
    finally:
        sys.argv = typed_argv
    if job.failures:
        raise InputError("\n".join(job.failures))


class _Job:
    def __init__(self, command: str, out: Path) -> None:
        self._command, self._out = command, out
        self._process = os.getpid()
        self.failures: list[str] = []  # kept from Hydra, which would add lines of its own

    def run(self, composed: DictConfig) -> None:
        config: Any = OmegaConf.to_container(composed, resolve=True)
        state = HydraConfig.get()
        in_sweep = state.mode is not None and state.mode.name == "MULTIRUN"
        config["out"] = str(self._out / str(state.job.num) if in_sweep else self._out)
        if in_sweep:
            print(f"Job {state.job.num}: {' '.join(state.overrides.task)}", flush=True)
        try:
            find_job(self._command, config)(config)
        except (InputError, OSError) as error:  # such as a full disk
            if in_sweep and isinstance(error, AlreadyDoneError):
                print("Already finished.", flush=True)
            elif os.getpid() == self._process:
                self.failures.append(f"Job {state.job.num}: {error}" if in_sweep else str(error))
            else:  # a launcher's worker, where only an exception gets back
                raise


def _check_sweep_folder(out: Path, arguments: Arguments) -> None:
    if not visible_names(out):
        return
    record = out / _SWEEP_RECORD
    earlier = yaml.safe_load(record.read_bytes()) if record.is_file() else None
    settings = [o for o in arguments.overrides if not o.lstrip("+~").startswith("hydra")]
    is_same = earlier is not None and earlier["hydra"]["overrides"]["task"] == settings
    has_runs = earlier is None or any(out.glob("*/[!.]*"))
    if has_runs and not is_same:
        raise InputError(
            f"out={out} holds something other than this sweep. Choose another out=, as nothing is "
            "ever overwritten."
        )


def _options(group: str, arguments: Arguments) -> list[str]:
    folders = [folder / group for folder in (config_folder(), arguments.config_dir) if folder]
    return sorted({path.stem for folder in folders for path in folder.glob("[!_]*.yaml")})


def _explain(error: Exception, command: str, primary: Path, arguments: Arguments) -> InputError:
    message = str(error)
    if isinstance(error, MissingConfigException) and "/" in (error.missing_cfg_file or ""):
        group, _, name = str(error.missing_cfg_file).partition("/")
        hint = " For any other timm model: backbone=timm backbone.name=NAME."
        if options := _options(group, arguments):
            return unknown(group, name, options, hint * (group == "backbone"))
    if match := re.match(r"Could not override '([\w.]+)'", message):
        return _unknown_key(match[1], command, primary, arguments)
    if message.startswith("Ambiguous value"):
        return InputError(f"{message.splitlines()[0]}. Add -m to sweep, or write a list as [a,b].")
    if override := getattr(error, "override", None):
        return InputError(
            f"Cannot read {override}. Put a value with special characters in \"'…'\"."
        )
    return InputError(message.partition("\nConfig search path")[0].strip())


def _unknown_key(key: str, command: str, primary: Path, arguments: Arguments) -> InputError:
    """Name the settings beside the wrong one, given the groups that were chosen."""
    groups = [o for o in arguments.overrides if _options(o.partition("=")[0], arguments)]
    chosen = [o.partition(",")[0] for o in groups if not o.startswith(f"{key}=")]
    if arguments.config_dir:
        chosen.append(f"hydra.searchpath=[{quote(arguments.config_dir)}]")
    GlobalHydra.instance().clear()
    with hydra.initialize_config_dir(str(primary.parent), version_base="1.3"):
        try:
            config: Any = OmegaConf.to_container(hydra.compose(primary.stem, chosen))
        except HydraException:
            config = OmegaConf.to_container(hydra.compose(primary.stem))
    job_name(command, config)  # the setting may belong to the command that was meant
    keys = [name for name, _ in flatten(config)]
    section = key.partition(".")[0]
    beside = [name for name in keys if name.startswith(f"{section}.")]
    hint = " Some belong to one layout, chosen with data=." * (section == "data")
    if section not in config and _options(section, arguments):
        hint = f" {section}= comes with an experiment= that uses it."
        if "." in key:
            hint += f" Its settings need a choice of {section}= beside them."
    return unknown("setting", key, beside or {name.partition(".")[0] for name in keys}, hint)
