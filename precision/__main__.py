"""`python -m precision`: what arithmetic a program or a product needs."""

import tyro

from emu.command_line import split_arguments
from emu.mpi.process import report_failures_briefly
from precision.commands import products, scripts

if __name__ == "__main__":
    report_failures_briefly()
    own, rest = split_arguments()
    commands = scripts.Commands(rest)
    tyro.extras.subcommand_cli_from_dict(
        {
            "profile": commands.profile,
            "sweep": commands.sweep,
            "search": commands.search,
            "digits": commands.digits,
            "products": products.products,
        },
        prog="python -m precision",
        args=own,
    )
