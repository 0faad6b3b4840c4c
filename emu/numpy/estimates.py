"""What an estimate does where a script needs a value that nothing has computed."""

from emu.numpy.recording import Recording
from emu.numpy.tape.sites import Site, is_users, loop_spans
from waferio.errors import WaferbenchError


class NeedsValuesError(WaferbenchError):
    def __init__(self, site: Site, what: str) -> None:
        super().__init__(
            f"{site.line}: {what} depends on values here, and an estimate computes none. Leave "
            "out --estimate, or give the loop a fixed count of passes."
        )
        self.site = site

    @property
    def is_after_loops(self) -> bool:
        """Whether no loop is running or to come, so that the script only checks its result."""
        frames = zip(self.site.codes, self.site.offsets, strict=True)
        return not any(
            span.stop > offset
            for code, offset in frames
            if is_users(code.co_filename)
            for span in loop_spans(code)
        )


def require_values(what: str) -> None:
    recording = Recording.active()
    if recording.is_estimate:
        raise NeedsValuesError(recording.site(), what)
