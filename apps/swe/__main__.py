"""`python -m apps.swe`"""

from waferio import stop_signals

if __name__ == "__main__":
    stop_signals.listen()  # Before the slow imports, during which the signal would kill.
    from apps.swe.options import parse
    from apps.swe.run import run

    run(parse())
