"""`transit doctor`."""

from mesh.client.folder import data_folder
from mesh.protocol.errors import TransitError
from mesh.protocol.text import one_line
from transit_site.commands.base import CliCommand, Options
from transit_site.commands.output import Failure, Report
from transit_site.commands.talk.checks import Check, run_checks

_MARKS = {"ok": "ok", "warning": "warn", "failed": "FAIL"}


class Doctor(CliCommand):
    """Check the enrolment, the daemon, the hub, the clock, the versions and each harness, and give each fix."""

    def run(self, options: Options) -> Report:
        checks = run_checks(data_folder())
        failed = [check for check in checks if check.status == "failed"]
        data = {"ok": not failed, "checks": [check._asdict() for check in checks]}
        lines = [line for check in checks for line in _lines(check)]
        if not failed:
            return Report(data, *lines)
        names = ", ".join(dict.fromkeys(check.name for check in failed))
        error = TransitError("not_set_up", f"These checks failed: {names}; follow the fix of each.")
        return Failure(error, data, *lines)


def _lines(check: Check) -> list[str]:
    finding = f"{_MARKS[check.status]:<4}  {check.name:<11}  {one_line(check.detail)}"
    return [finding, f"{'fix:':>17}  {one_line(check.fix)}"] if check.fix else [finding]
