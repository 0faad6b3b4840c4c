"""`python -m precision`: what arithmetic a program or a product needs."""

import sys

import tyro

from emu.ranks.process import report_failures_briefly
from precision.commands import products, scripts

if __name__ == "__main__":
    report_failures_briefly()
    own = sys.argv[1 : sys.argv.index("--")] if "--" in sys.argv else sys.argv[1:]
    commands = scripts.Commands(sys.argv[len(own) + 2 :])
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
