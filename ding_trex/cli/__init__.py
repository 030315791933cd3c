"""The `ding-trex` command. Subcommands import their dependencies lazily, since torch and DI-engine load slowly."""

from typing import Any

import click

from ding_trex.cli import audit, demos, rewards, runs
from ding_trex.errors import TrexError

_COMMANDS = [
    demos.init_command,
    demos.demos_command,
    demos.inspect_command,
    demos.rank_command,
    rewards.fit_command,
    rewards.explain_command,
    audit.audit_command,
    audit.score_command,
    runs.resume_command,
    runs.evaluate_command,
    runs.play_command,
    runs.export_command,
    runs.compare_command,
    runs.report_command,
]
_USER_ERROR_EXIT_STATUS = 2


class _CommandGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Run the subcommand, and report invalid input or an I/O error as one message without a traceback."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click exits silently
        except (TrexError, OSError) as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(_USER_ERROR_EXIT_STATUS)

    def list_commands(self, ctx: click.Context) -> list[str]:
        """List the subcommands in workflow order. By default click sorts them by name."""
        return list(self.commands)


@click.group(cls=_CommandGroup, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ding-trex")
def main() -> None:
    """T-REX for DI-engine: learn a reward from ranked demonstrations, and train on it."""
