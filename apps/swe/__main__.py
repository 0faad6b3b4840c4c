"""`python -m apps.swe`"""

import gc

from waferio import stop_signals

if __name__ == "__main__":
    stop_signals.listen()  # Before the slow imports, during which the signal would kill.
    gc.disable()  # They make no garbage, and looking for it would take a fifth of their time.
    from apps.swe.options import parse
    from apps.swe.run import run

    gc.freeze()
    gc.enable()
    run(parse())
