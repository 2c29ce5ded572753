from typing import Annotated

from typer import Option

from taleframe import api
from taleframe.cli import options
from taleframe.errors import TaleframeError, one_of


def check(
    data: options.Data,
    quick: Annotated[bool, Option("--quick", help="Read only the photos' headers.")] = False,
    format: Annotated[str, Option(metavar="text|json", help="JSON lists every missing photo.")] = "text",
) -> None:
    """Report what a data set holds, and what is missing or broken."""
    from taleframe.render.report import REPORTS

    write = REPORTS[one_of("format", format, REPORTS)]
    report = api.check(data, quick=quick)
    options.show(write(report))
    if not report.usable:
        raise TaleframeError(f"{report.faults[0]}. Mend or remove the faulty lines.")
